// What AutoAugment and RandAugment choose from. Each acts with the probability `prob`, at some magnitude.

#include <algorithm>
#include <cmath>

#include <opencv2/imgproc.hpp>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/images/affine.h>
#include <hookline/data/vision/images/colour.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

using Operation = std::function<cv::Mat(Picture& picture, double magnitude, Random& random)>;
using Magnitude = std::function<double(Random&)>;

/// Either the option `key`, or the point `magnitude_level` / `total_level` of the way through `magnitude_range`.
Magnitude read_magnitude(const Config& config, const char* key) {
  const auto ends = config.get<std::vector<double>>("magnitude_range", {});
  config.choice("magnitude_key", {key});
  if (ends.empty()) return [fixed = config.get<double>(key)](Random& /*random*/) { return fixed; };
  config.require(ends.size() == 2, "magnitude_range", "must be two numbers");
  config.require(!config.has(key), key, "magnitude_range is set too; keep one of them");
  const double level = config.get("magnitude_level", 10.0);
  const double total = config.get("total_level", 10.0);
  const bool is_uniform = config.get<Value>("magnitude_std", 0) == Value("inf");
  const double deviation = is_uniform ? 0 : config.get("magnitude_std", 0.0);
  config.require(total > 0, "total_level", "must be above 0");
  return [=](Random& random) {
    const double drawn = is_uniform      ? random.uniform(0, level)
                         : deviation > 0 ? std::clamp(random.normal(level, deviation), 0.0, total)
                                         : level;
    return drawn / total * (ends[1] - ends[0]) + ends[0];
  };
}

struct OperationKind {
  const char* name;
  /// Null if it has no magnitude.
  const char* magnitude_key;
  bool may_be_negated;
  /// Those that take any range fill with `pad_val`.
  Levels takes;
  std::function<Operation(const Config&)> read;
  bool warps = false;
};

ImageStep read_operation(const Config& config, const OperationKind& kind) {
  const Magnitude magnitude = kind.magnitude_key != nullptr ? read_magnitude(config, kind.magnitude_key) : nullptr;
  const double negation = kind.may_be_negated ? read_probability(config, "random_negative_prob", 0.5) : 0;
  const double fill = kind.takes == Levels::unknown ? largest_in(read_colour(config, "pad_val", 128)) : 0;
  const auto edit = [=, chance = read_probability(config, "prob", 0.5), operate = kind.read(config)](Picture& picture,
                                                                                                     Random& random) {
    if (!random.chance(chance)) return;
    const double size = magnitude ? magnitude(random) : 0;
    picture.replace(operate(picture, random.chance(negation) ? -size : size, random));
  };
  return {{.takes = kind.takes, .largest_fill = fill, .warps = kind.warps}, edit};
}

Operation warp(const Config& config, const char* interpolation, std::function<cv::Mat(cv::Size, double)> matrix) {
  return [method = read_interpolation(config, interpolation), colour = read_colour(config, "pad_val", 128),
          mask_fill = read_mask_fill(config),
          matrix_for = std::move(matrix)](Picture& picture, double magnitude, Random& /*random*/) {
    const cv::Mat matrix = matrix_for(picture.size(), magnitude);
    picture.annotations().warp(matrix, mask_fill);
    return warped(picture.pixels(), matrix, method, colour);
  };
}

/// The identity, with one more entry.
cv::Mat affine_with(int row, int column, double entry) {
  cv::Mat matrix = cv::Mat::eye(2, 3, CV_32F);
  matrix.at<float>(row, column) = static_cast<float>(entry);
  return matrix;
}

int read_axis(const Config& config) {
  return config.choice("direction", {"horizontal", "vertical"}) == "vertical" ? 1 : 0;
}

Operation read_shear(const Config& config) {
  return warp(config, "bicubic", [axis = read_axis(config)](cv::Size /*size*/, double slope) {
    return affine_with(axis, 1 - axis, slope);
  });
}

Operation read_translate(const Config& config) {
  return warp(config, "nearest", [axis = read_axis(config)](cv::Size size, double fraction) {
    return affine_with(axis, 2, fraction * (axis == 0 ? size.width : size.height));
  });
}

Operation read_rotate(const Config& config) {
  return warp(config, "nearest",
              [centre = read_centre(config), scale = config.get("scale", 1.0)](cv::Size size, double degrees) {
                return Affine{.degrees = degrees, .scale = scale}.around(centre.value_or(centre_of(size)));
              });
}

Operation read_cutout(const Config& config) {
  return [colour = read_colour(config, "pad_val", 128)](Picture& picture, double side, Random& random) {
    const cv::Mat& image = picture.pixels();
    const auto length = static_cast<int>(std::clamp<double>(side, 0, kLargestSide));
    const auto start = [&](int extent) {
      return static_cast<int>(std::max(random.uniform(1, extent) - length / 2.0, 0.0));
    };
    const cv::Rect square{start(image.cols), start(image.rows), length, length};
    cv::Mat result = image.clone();
    result(square & cv::Rect({}, image.size())).setTo(colour);
    return result;
  };
}

/// For an operation that has no options of its own.
std::function<Operation(const Config&)> plain(const std::function<cv::Mat(const cv::Mat&, double)>& operate) {
  return [operate](const Config& /*config*/) -> Operation {
    return [operate](Picture& picture, double magnitude, Random& /*random*/) {
      return operate(picture.pixels(), magnitude);
    };
  };
}

Operation read_sharpness(const Config& config) {
  return [backend = read_backend(config)](Picture& picture, double by, Random& /*random*/) {
    return scale_sharpness(picture.pixels(), 1 + by, backend);
  };
}

/// Three box blurs along each axis, whose outer taps have a fraction of the weight (Gwosdek et al., 2011), as in
/// Pillow.
cv::Mat blur_as_pillow(const cv::Mat& image, double radius) {
  constexpr int kPasses = 3;
  const double variance = std::pow(std::min<double>(std::abs(radius), kLargestSide), 2) / kPasses;
  const double whole = std::floor((std::sqrt(12 * variance + 1) - 1) / 2);
  const double fraction =
      (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - std::pow(whole + 1, 2)));
  cv::Mat taps(1, 2 * static_cast<int>(whole) + 3, CV_32F, cv::Scalar(1));
  taps.at<float>(0) = taps.at<float>(taps.cols - 1) = static_cast<float>(fraction);
  taps /= cv::sum(taps)[0];
  cv::Mat blurred = image.clone();
  for (int pass = 0; pass < 2 * kPasses; ++pass)
    cv::filter2D(blurred, blurred, -1, pass < kPasses ? taps : cv::Mat(taps.t()), {-1, -1}, 0, cv::BORDER_REPLICATE);
  return blurred;
}

Operation read_solarize_add(const Config& config) {
  return [threshold = config.get("thr", 128.0)](Picture& picture, double amount, Random& /*random*/) {
    return map_levels(picture.pixels(),
                      [=](double level) { return level < threshold ? std::min(level + amount, 255.0) : level; });
  };
}

}  // namespace

void add_augment_ops(Registry<Transform>& registry) {
  using enum Levels;
  using Image = const cv::Mat&;
  const std::vector<OperationKind> kinds{
      {"AutoContrast", nullptr, false, bytes, plain([](Image image, double) { return stretch_levels(image); })},
      {"Equalize", nullptr, false, bytes, plain([](Image image, double) { return equalize_levels(image); })},
      {"Invert", nullptr, false, floats, plain([](Image image, double) { return solarize(image, -HUGE_VAL); })},
      {"Solarize", "thr", false, floats, plain(solarize)},
      {"SolarizeAdd", "magnitude", false, floats, read_solarize_add},
      {"Posterize", "bits", false, bytes, plain(posterize)},
      {"Brightness", "magnitude", true, floats,
       plain([](Image image, double by) { return scale_brightness(image, 1 + by, Backend::cv2); })},
      {"Contrast", "magnitude", true, floats,
       plain([](Image image, double by) { return scale_contrast(image, 1 + by, Channels::bgr, Backend::cv2); })},
      {"ColorTransform", "magnitude", true, floats,
       plain([](Image image, double by) { return scale_saturation(image, 1 + by, Channels::bgr, Backend::cv2); })},
      {"Sharpness", "magnitude", true, floats, read_sharpness},
      {"Shear", "magnitude", true, unknown, read_shear, /*warps=*/true},
      {"Translate", "magnitude", true, unknown, read_translate, /*warps=*/true},
      {"Rotate", "angle", true, unknown, read_rotate, /*warps=*/true},
      {"Cutout", "shape", false, unknown, read_cutout},
      {"GaussianBlur", "radius", false, bytes, plain(blur_as_pillow)}};
  for (const OperationKind& kind : kinds)
    add_image_step(registry, kind.name, [kind](const Config& config) { return read_operation(config, kind); });
}

}  // namespace hookline
