// The steps that decide the pixels' values, and leave them where they are.

#include <algorithm>
#include <array>
#include <cmath>

#include <opencv2/imgproc.hpp>

#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/images/colour.h>
#include <hookline/data/transforms/step_options.h>

namespace hookline {
namespace {

ImageStep::Edit read_load_image(const Config& config) {
  const std::string type =
      config.choice("color_type", {"color", "grayscale", "color_ignore_orientation", "grayscale_ignore_orientation"});
  const Channels order = read_channel_order(config);
  if (config.choice("imdecode_backend", {"cv2", "pillow", "turbojpeg"}) != "cv2")
    log_warning(config.where("imdecode_backend"), ": has no effect; images are decoded as OpenCV does it");
  for (const char* key : {"file_client_args", "backend_args"}) {
    config.section(key).choice("backend", {"disk", "local"});
    if (config.has(key)) log_warning(config.where(key), ": has no effect; files are always read from the disk");
  }
  const Decoding decoding{.channels = type.starts_with("gray") ? Channels::grey : order,
                          .obeys_exif = !type.ends_with("orientation"),
                          .to_float = config.get("to_float32", false)};
  return [decoding](Picture& picture, Random& /*random*/) { picture.set_decoding(decoding); };
}

template <class Level>
void normalize_into(const cv::Mat& from, cv::Mat& to, const std::vector<float>& means,
                    const std::vector<float>& factors) {
  // A row's worth of each, so that the loop has no stride and becomes vector code.
  const size_t length = from.cols * means.size();
  std::vector<float> row_means = means;
  std::vector<float> row_factors = factors;
  row_means.resize(length);
  row_factors.resize(length);
  for (size_t i = means.size(); i < length; ++i) {
    row_means[i] = row_means[i - means.size()];
    row_factors[i] = row_factors[i - means.size()];
  }
  for (int y = 0; y < from.rows; ++y) {
    const auto* source = from.ptr<Level>(y);
    auto* target = to.ptr<float>(y);
    for (size_t i = 0; i < length; ++i) target[i] = (static_cast<float>(source[i]) - row_means[i]) * row_factors[i];
  }
}

cv::Mat with_outer_channels_swapped(const cv::Mat& image) {
  if (image.channels() != 3) return image;
  cv::Mat swapped;
  cv::cvtColor(image, swapped, cv::COLOR_BGR2RGB);
  return swapped;
}

/// (pixel / divisor - mean) / std for each channel, in fp32. `to_rgb` first swaps the outer channels.
ImageStep::Edit read_normalize(const Config& config) {
  auto means = config.get<std::vector<float>>("mean");
  auto factors = config.get<std::vector<float>>("std");
  const float divisor = config.get("divisor", 1.0F);
  config.require(divisor > 0, "divisor", "must be above 0");
  config.require(!factors.empty() && factors.size() == means.size() && std::ranges::min(factors) > 0, "std",
                 "must have one number above 0 for each of mean's");
  for (float& mean : means) mean *= divisor;
  for (float& factor : factors) factor = 1 / (factor * divisor);
  return [means, factors, to_rgb = config.get("to_rgb", true)](Picture& picture, Random& /*random*/) {
    const cv::Mat source = to_rgb ? with_outer_channels_swapped(picture.pixels()) : picture.pixels();
    if (source.channels() != std::ssize(means)) {
      throw Error(
          concat("the image has ", source.channels(), " channels and mean has ", means.size(), "; give one for each"));
    }
    cv::Mat result(source.size(), CV_32FC(source.channels()));
    (source.depth() == CV_8U ? normalize_into<uint8_t> : normalize_into<float>)(source, result, means, factors);
    picture.replace(result);
  };
}

/// Changes brightness, contrast, saturation and hue in a random order. Each is [low, high], or a distance either way.
ImageStep::Edit read_color_jitter(const Config& config) {
  using Change = std::function<cv::Mat(const cv::Mat&, double)>;
  const Channels order = read_channel_order(config);
  const bool rounds = config.choice("backend", {"cv2", "pillow"}) == "cv2";
  const OrderedMap<Change> changes{
      {"brightness", scale_brightness},
      {"contrast", [=](const cv::Mat& image, double by) { return scale_contrast(image, by, order); }},
      {"saturation", [=](const cv::Mat& image, double by) { return scale_saturation(image, by, order, rounds); }},
      {"hue", [=](const cv::Mat& image, double by) { return turn_hue(image, by, order); }}};
  std::vector<ImageStep::Edit> edits;
  for (const auto& [name, change] : changes) {
    const double neutral = name == "hue" ? 0 : 1;
    const double least = name == "hue" ? -0.5 : 0;
    auto ends = config.get<std::vector<double>>(name, {0});
    if (ends.size() == 1) ends = {std::max(neutral - ends[0], least), neutral + ends[0]};
    config.require(ends.size() == 2 && least <= ends[0] && ends[0] <= ends[1] && (name != "hue" || ends[1] <= 0.5),
                   name,
                   name == "hue" ? "must be from 0 to 0.5, or [low, high] within -0.5 and 0.5"
                                 : "must be 0 or more, or [low, high]");
    if (ends == std::vector{neutral, neutral}) continue;
    edits.emplace_back([ends, apply = change](Picture& picture, Random& random) {
      picture.replace(apply(picture.bytes(), random.uniform(ends[0], ends[1])));
    });
  }
  return [edits](Picture& picture, Random& random) {
    std::array<size_t, 4> left{0, 1, 2, 3};
    for (size_t count = edits.size(); count > 0; --count)
      edits[std::exchange(left[random.below(count)], left[count - 1])](picture, random);
  };
}

ImageStep::Edit read_random_grayscale(const Config& config) {
  return [chance = read_probability(config, "gray_prob", 0.1),
          order = read_channel_order(config.with_default("channel_order", "rgb"))](Picture& picture, Random& random) {
    if (random.chance(chance)) picture.replace(greys_of(picture.pixels(), order));
  };
}

/// AlexNet's noise along the principal components of the colours. It gives floats, which cannot wrap around.
ImageStep::Edit read_lighting(const Config& config) {
  const auto values = config.get<std::vector<double>>("eigval");
  const auto vectors = config.get<std::vector<std::vector<double>>>("eigvec");
  config.require(
      vectors.size() == 3 && std::ranges::all_of(vectors, [&](const auto& row) { return row.size() == values.size(); }),
      "eigvec", "must have 3 rows, each as long as eigval");
  return [values, vectors, deviation = config.get("alphastd", 0.1), to_rgb = config.get("to_rgb", true)](
             Picture& picture, Random& random) {
    cv::Scalar shift;
    for (size_t i = 0; i < values.size(); ++i)
      shift += cv::Scalar(vectors[0][i], vectors[1][i], vectors[2][i]) * (values[i] * random.normal(0, deviation));
    cv::Mat lit;
    (to_rgb ? with_outer_channels_swapped(picture.pixels()) : picture.pixels()).convertTo(lit, CV_32F);
    picture.replace(lit += shift);
  };
}

/// Fills a random rectangle (Zhong et al., 2020) with a colour, or in mode "rand" with noise: normal if there is a
/// `fill_std`, and else uniform.
class RandomErasing {
 public:
  explicit RandomErasing(const Config& config)
      : chance_(read_probability(config, "erase_prob", 0.5)),
        areas_(read_probability(config, "min_area_ratio", 0.02), read_probability(config, "max_area_ratio", 0.4)),
        is_noise_(config.choice("mode", {"const", "rand"}) == "rand"),
        colour_(read_colour(config, "fill_color", 128)) {
    config.require(areas_.first <= areas_.second, "min_area_ratio", "must not be above max_area_ratio");
    if (config.get_optional<Config>("fill_std")) deviation_ = read_colour(config, "fill_std", 0);
    if (config.peek().get("aspect_range").is_number()) {
      const auto ratio = config.get<double>("aspect_range");
      config.require(ratio > 0, "aspect_range", "must be above 0");
      ratios_ = {ratio, 1 / ratio};
    } else {
      ratios_ = read_range(config, "aspect_range", {0.3, 1 / 0.3});
    }
  }

  void operator()(Picture& picture, Random& random) const {
    if (!random.chance(chance_)) return;
    const cv::Size image = picture.size();
    const double ratio = std::exp(random.uniform(std::log(ratios_.first), std::log(ratios_.second)));
    const double area = random.uniform(areas_.first, areas_.second) * image.area();
    const cv::Size size(std::min(round_to_even(std::sqrt(area / ratio)), image.width),
                        std::min(round_to_even(std::sqrt(area * ratio)), image.height));
    const cv::Point corner{random.below(image.width - size.width), random.below(image.height - size.height)};
    if (size.empty()) return;
    cv::Mat& pixels = picture.own_pixels();
    cv::Mat fill(size, CV_8UC(pixels.channels()), colour_);
    cv::RNG noise(random());
    if (is_noise_ && deviation_) noise.fill(fill, cv::RNG::NORMAL, colour_ - cv::Scalar::all(0.5), *deviation_);
    if (is_noise_ && !deviation_) noise.fill(fill, cv::RNG::UNIFORM, cv::Scalar::all(0), cv::Scalar::all(256));
    fill.convertTo(pixels(cv::Rect(corner, size)), pixels.depth());
  }

 private:
  double chance_;
  std::pair<double, double> areas_;
  std::pair<double, double> ratios_;
  bool is_noise_;
  cv::Scalar colour_;
  std::optional<cv::Scalar> deviation_;
};

}  // namespace

void add_pixel_steps(Registry<Transform>& registry) {
  add_image_step(registry, "LoadImageFromFile", read_load_image);
  add_image_step(registry, "Normalize", read_normalize);
  add_image_step(registry, "ColorJitter", read_color_jitter);
  add_image_step(registry, "RandomGrayscale", read_random_grayscale);
  add_image_step(registry, "Lighting", read_lighting);
  add_image_step(registry, "RandomErasing", [](const Config& config) { return RandomErasing(config); });
}

}  // namespace hookline
