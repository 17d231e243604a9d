// MMSegmentation's changes of colour, and the blur of a random strength.

#include <opencv2/imgproc.hpp>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// Changes one channel of the image's HSV, in which a hue is from 0 to 179.
cv::Mat map_hsv_channel(const cv::Mat& image, int channel, const std::function<double(int)>& function) {
  cv::Mat table(1, 256, CV_8UC3);
  for (int level = 0; level < 256; ++level) {
    auto& entry = table.at<cv::Vec3b>(level) = cv::Vec3b::all(static_cast<uint8_t>(level));
    entry[channel] = static_cast<uint8_t>(std::clamp(function(level), 0.0, 255.0));
  }
  cv::Mat result;
  cv::cvtColor(image, result, cv::COLOR_BGR2HSV);
  cv::LUT(result, table, result);
  cv::cvtColor(result, result, cv::COLOR_HSV2BGR);
  return result;
}

std::pair<double, double> read_factors(const Config& config, const char* key) {
  const auto ends = config.get<std::vector<double>>(key, {0.5, 1.5});
  config.require(ends.size() == 2 && ends[0] >= 0 && ends[0] <= ends[1], key, "must be [low, high], both at least 0");
  return {ends.front(), ends.back()};
}

/// Brightness, saturation and hue, with the contrast second or last, each in half of the images (Liu et al., 2016).
ImageStep read_photometric_distortion(const Config& config) {
  constexpr int kHues = 180;
  const int most_hue = config.get("hue_delta", 18);
  config.require(most_hue >= 0 && most_hue <= kHues, "hue_delta", "must be from 0 to 180");
  const auto edit = [most_hue, most_brightness = config.get("brightness_delta", 32.0),
                     contrasts = read_factors(config, "contrast_range"),
                     saturations = read_factors(config, "saturation_range")](Picture& picture, Random& random) {
    cv::Mat image = picture.pixels();
    const double shift = random.uniform(-most_brightness, most_brightness);
    const double contrast = random.uniform(contrasts.first, contrasts.second);
    const double saturation = random.uniform(saturations.first, saturations.second);
    const int turn = random.below(2 * most_hue) - most_hue;
    const auto change_contrast = [&] {
      if (random.chance(0.5)) image = map_levels(image, [&](double level) { return level * contrast; });
    };
    const bool is_contrast_early = random.chance(0.5);
    if (random.chance(0.5)) image = map_levels(image, [&](double level) { return level + shift; });
    if (is_contrast_early) change_contrast();
    if (random.chance(0.5)) image = map_hsv_channel(image, 1, [&](int level) { return level * saturation; });
    if (random.chance(0.5))
      image = map_hsv_channel(image, 0, [&](int level) { return (level + turn + kHues) % kHues; });
    if (!is_contrast_early) change_contrast();
    picture.replace(image);
  };
  return {{.takes = Levels::bytes}, edit};
}

ImageStep read_adjust_gamma(const Config& config) {
  const double gamma = config.get("gamma", 1.0);
  config.require(gamma > 0, "gamma", "must be above 0");
  const auto edit = [gamma](Picture& picture, Random& /*random*/) {
    picture.replace(map_levels(picture.pixels(), [&](double level) { return std::pow(level / 255, 1 / gamma) * 255; }));
  };
  return {{.takes = Levels::bytes}, edit};
}

/// Contrast-limited adaptive histogram equalization, of each channel alone.
ImageStep read_clahe(const Config& config) {
  const cv::Size tiles = read_size(config.with_default("tile_grid_size", List{8, 8}), "tile_grid_size");
  const auto edit = [tiles, limit = config.get("clip_limit", 40.0)](Picture& picture, Random& /*random*/) {
    std::vector<cv::Mat> planes;
    cv::split(picture.pixels(), planes);
    for (cv::Mat& plane : planes) cv::createCLAHE(limit, {tiles.height, tiles.width})->apply(plane.clone(), plane);
    cv::Mat result;
    cv::merge(planes, result);
    picture.replace(result);
  };
  return {{.takes = Levels::bytes}, edit};
}

ImageStep read_kernel_blur(const Config& config) {
  const cv::Size size = read_size(config, "kernel_size");
  config.require(size.width % 2 == 1 && size.height % 2 == 1, "kernel_size", "must be odd");
  const bool is_fixed = config.peek().get("sigma").is_number();
  const std::pair sigmas = is_fixed ? std::pair(config.get<double>("sigma"), config.get<double>("sigma"))
                                    : read_range(config, "sigma", {0.1, 2});
  config.require(sigmas.first > 0, "sigma", "must be above 0");
  return ImageStep([size, sigmas](Picture& picture, Random& random) {
    cv::Mat blurred;
    cv::GaussianBlur(picture.pixels(), blurred, {size.height, size.width}, random.uniform(sigmas.first, sigmas.second),
                     0, cv::BORDER_REFLECT_101 + cv::BORDER_ISOLATED);
    picture.replace(blurred);
  });
}

}  // namespace

void add_photometric_steps(Registry<Transform>& registry) {
  add_image_step(registry, "PhotoMetricDistortion", read_photometric_distortion);
  add_image_step(registry, "AdjustGamma", read_adjust_gamma);
  add_image_step(registry, "CLAHE", read_clahe);
  add_image_step(registry, "torchvision/GaussianBlur", read_kernel_blur);
}

}  // namespace hookline
