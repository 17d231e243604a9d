#include <hookline/data/vision/transforms/step_options.h>

#include <algorithm>

#include <opencv2/imgproc.hpp>

#include <hookline/data/vision/images/pillow_resize.h>

namespace hookline {

cv::Size read_size(const Config& config, const char* key) {
  const auto sides = config.get<std::vector<int>>(key);
  config.require(
      !sides.empty() && sides.size() <= 2 && std::ranges::min(sides) >= 1 && std::ranges::max(sides) <= kLargestSide,
      key, concat("must be one side or two, of 1 to ", kLargestSide));
  return sides.empty() ? cv::Size() : cv::Size(sides.back(), sides.front());
}

double read_probability(const Config& config, const char* key, double fallback) {
  const double probability = config.get(key, fallback);
  config.require(probability >= 0 && probability <= 1, key, "must be from 0 to 1");
  return probability;
}

std::pair<double, double> read_range(const Config& config, const char* key, std::pair<double, double> fallback) {
  const auto ends = config.get<std::vector<double>>(key, {fallback.first, fallback.second});
  const bool is_sound = ends.size() == 2 && ends[0] > 0 && ends[0] <= ends[1];
  config.require(is_sound, key, "must be [low, high], both above 0");
  return is_sound ? std::pair(ends[0], ends[1]) : fallback;
}

cv::Scalar read_colour(const Config& config, const char* key, double fallback) {
  const auto levels = config.get<std::vector<double>>(key, {fallback});
  config.require(levels.size() == 1 || levels.size() == 3, key, "must be one level, or one for each of 3 channels");
  return levels.size() == 3 ? cv::Scalar(levels[0], levels[1], levels[2])
                            : cv::Scalar::all(levels.empty() ? fallback : levels[0]);
}

double read_mask_fill(const Config& config) { return config.get("seg_pad_val", 255.0); }

double largest_in(const cv::Scalar& colour) { return std::max({colour[0], colour[1], colour[2]}); }

std::optional<cv::Point2d> read_centre(const Config& config) {
  const auto centre = config.get<std::vector<float>>("center", {});
  config.require(centre.empty() || centre.size() == 2, "center", "must be [x, y]");
  return centre.empty() ? std::nullopt : std::optional(cv::Point2d(centre[0], centre[1]));
}

std::pair<double, double> read_interval(const Config& config, const char* key) {
  const auto ends = config.get<std::vector<double>>(key);
  config.require(ends.size() == 1 || ends.size() == 2, key, "must be one number, or [low, high]");
  return ends.empty() ? std::pair(0.0, 0.0) : std::pair(ends.size() == 1 ? -ends[0] : ends[0], ends.back());
}

int read_divisor(const Config& config, int fallback) {
  const int divisor = config.with_default("size_divisor", fallback).get("size_divisor", fallback);
  config.require(divisor >= 1 && divisor <= kLargestSide, "size_divisor", concat("must be from 1 to ", kLargestSide));
  return divisor;
}

Channels read_channel_order(const Config& config) {
  return config.choice("channel_order", {"bgr", "rgb"}) == "rgb" ? Channels::rgb : Channels::bgr;
}

int read_interpolation(const Config& config, const char* fallback) {
  const OrderedMap<int> methods{{"bilinear", cv::INTER_LINEAR},
                                {"nearest", cv::INTER_NEAREST},
                                {"bicubic", cv::INTER_CUBIC},
                                {"area", cv::INTER_AREA},
                                {"lanczos", cv::INTER_LANCZOS4}};
  return methods.at(config.with_default("interpolation", fallback).choice("interpolation", methods.keys()));
}

Backend read_backend(const Config& config) {
  const std::string name = config.with_default("backend", "cv2").choice("backend", {"cv2", "pillow", "torch"});
  return name == "cv2" ? Backend::cv2 : name == "pillow" ? Backend::pillow : Backend::torch;
}

ImageStep::Traits resizer_traits(const Config& config) {
  return {.takes = read_backend(config) == Backend::pillow ? Levels::bytes : Levels::unknown};
}

Resizer read_resizer(const Config& config) {
  Resizer resize;
  if (read_backend(config) == Backend::cv2) {
    resize = [method = read_interpolation(config, "bilinear")](Picture& picture, cv::Size size) {
      cv::Mat resized;
      cv::resize(picture.pixels(), resized, size, 0, 0, method);
      picture.replace(resized);
    };
  } else {
    const OrderedMap<PillowFilter> filters{{"bilinear", PillowFilter::bilinear}, {"nearest", PillowFilter::nearest},
                                           {"bicubic", PillowFilter::bicubic},   {"box", PillowFilter::box},
                                           {"hamming", PillowFilter::hamming},   {"lanczos", PillowFilter::lanczos}};
    resize = [filter = filters.at(config.choice("interpolation", filters.keys()))](Picture& picture, cv::Size size) {
      picture.replace(pillow_resize(picture.pixels(), size, filter));
    };
  }
  return [resize, is_exact = read_backend(config) != Backend::cv2](Picture& picture, cv::Size size) {
    // A thin strip of an image becomes huge when its short side is enlarged.
    if (static_cast<int64_t>(size.width) * size.height > int64_t{kLargestSide} * kLargestSide)
      throw BrokenImage(concat("resizing would make it ", size.width, " x ", size.height, " pixels"));
    size = {std::max(size.width, 1), std::max(size.height, 1)};
    picture.annotations().resize(picture.size(), size, is_exact);
    cv::Size& padding = picture.padding();
    padding = {padding.width * size.width / picture.size().width, padding.height * size.height / picture.size().height};
    resize(picture, size);
  };
}

}  // namespace hookline
