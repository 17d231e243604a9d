// The steps that decide the pixels' values, and leave them where they are.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <opencv2/imgproc.hpp>

#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/vision/images/colour.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

ImageStep read_load_image(const Config& config) {
  const std::string type = config.choice(
      "color_type", {"color", "grayscale", "color_ignore_orientation", "grayscale_ignore_orientation", "unchanged"});
  const Channels order = read_channel_order(config);
  if (config.choice("imdecode_backend", {"cv2", "pillow", "turbojpeg"}) != "cv2")
    config.locate("imdecode_backend").warn("has no effect; images are decoded as OpenCV does it");
  for (const char* key : {"file_client_args", "backend_args"}) {
    config.section(key).choice("backend", {"disk", "local"});
    if (config.has(key)) config.locate(key).warn("has no effect; files are always read from the disk");
  }
  const Decoding decoding{.channels = type.starts_with("gray") ? Channels::grey : order,
                          .obeys_exif = !type.ends_with("orientation") && type != "unchanged",
                          .to_float = config.get("to_float32", false),
                          .is_unchanged = type == "unchanged"};
  const auto edit = [decoding](Picture& picture, Random& /*random*/) { picture.set_decoding(decoding); };
  return {{.gives = decoding.to_float ? Levels::floats : Levels::bytes, .loads = true}, edit};
}

template <class Level>
void normalize_into(const cv::Mat& from, cv::Mat& to, const std::vector<float>& means,
                    const std::vector<float>& factors) {
  // A row's worth of each, so that the loop has no stride and becomes vector code.
  const size_t length = static_cast<size_t>(from.cols) * from.channels();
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
ImageStep read_normalize(const Config& config) {
  auto means = config.get<std::vector<float>>("mean");
  auto factors = config.get<std::vector<float>>("std");
  const float divisor = config.get("divisor", 1.0F);
  config.require(divisor > 0, "divisor", "must be above 0");
  config.require(!means.empty(), "mean", "must be one number, or one for each channel");
  if (means.size() == 1 && factors.size() > 1) means = std::vector(factors.size(), means[0]);
  if (factors.size() == 1) factors = std::vector(means.size(), factors[0]);
  config.require(!factors.empty() && factors.size() == means.size() && std::ranges::min(factors) > 0, "std",
                 "must be one number above 0, or one for each of mean's");
  const bool only_divides = divisor == 255 && means == std::vector{0.0F} && factors == std::vector{1.0F};
  for (float& mean : means) mean *= divisor;
  for (float& factor : factors) factor = 1 / (factor * divisor);
  const auto edit = [means, factors, to_rgb = config.get("to_rgb", true)](Picture& picture, Random& /*random*/) {
    const cv::Mat source = to_rgb ? with_outer_channels_swapped(picture.pixels()) : picture.pixels();
    if (means.size() > 1 && source.channels() != std::ssize(means)) {
      throw Error(concat("the image has ", source.channels(), " channels and mean has ", means.size(),
                         "; give one number, or one for each channel"));
    }
    cv::Mat result(source.size(), CV_32FC(source.channels()));
    (source.depth() == CV_8U ? normalize_into<uint8_t> : normalize_into<float>)(source, result, means, factors);
    picture.replace(result);
  };
  return {{.gives = only_divides ? Levels::unit : Levels::normalized}, edit};
}

/// Changes brightness, contrast, saturation and hue in a random order. Each is [low, high], or a distance either way.
ImageStep read_color_jitter(const Config& config) {
  using Change = std::function<cv::Mat(const cv::Mat&, double, Backend)>;
  const Channels order = read_channel_order(config);
  const Backend backend = read_backend(config);
  const Levels takes = backend == Backend::cv2     ? Levels::floats
                       : backend == Backend::torch ? Levels::unit
                                                   : Levels::bytes;
  const OrderedMap<Change> changes{
      {"brightness", scale_brightness},
      {"contrast", [=](const cv::Mat& image, double by, Backend as) { return scale_contrast(image, by, order, as); }},
      {"saturation",
       [=](const cv::Mat& image, double by, Backend as) { return scale_saturation(image, by, order, as); }},
      {"hue", [=](const cv::Mat& image, double by, Backend as) { return turn_hue(image, by, order, as); }}};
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
    edits.emplace_back([ends, backend, apply = change](Picture& picture, Random& random) {
      // torchvision would clamp pixels of 0 to 255 to 1.
      const bool is_unscaled = backend == Backend::torch && picture.levels() != Levels::unit;
      picture.replace(apply(picture.pixels(), random.uniform(ends[0], ends[1]), is_unscaled ? Backend::cv2 : backend));
    });
  }
  const auto edit = [edits](Picture& picture, Random& random) {
    std::array<size_t, 4> left{0, 1, 2, 3};
    for (size_t count = edits.size(); count > 0; --count)
      edits[std::exchange(left[random.below(count)], left[count - 1])](picture, random);
  };
  return {{.takes = edits.empty() ? Levels::unknown : takes}, edit};
}

/// The luma, or with `channel_weights` the weighted mean in bytes that mmcv 2 takes.
ImageStep read_random_grayscale(const Config& config) {
  const double chance = read_probability(config, "gray_prob", 0.1);
  const auto weights = config.get<std::vector<double>>("channel_weights", {});
  const bool keeps_channels = config.get("keep_channels", true);
  const Channels order = read_channel_order(config.with_default("channel_order", "rgb"));
  const Backend backend = read_backend(config);
  config.require(weights.empty() || std::reduce(weights.begin(), weights.end()) > 0, "channel_weights",
                 "must have a sum above 0");
  const auto edit = [=](Picture& picture, Random& random) {
    if (!random.chance(chance) || picture.pixels().channels() == 1) {
      if (!weights.empty() && picture.levels() != Levels::bytes) picture.replace(cut_to_bytes(picture.pixels()));
      return;
    }
    const int channels = picture.pixels().channels();
    if (!weights.empty() && std::ssize(weights) != channels)
      throw Error(concat("the image has ", channels, " channels; give as many channel_weights"));
    cv::Mat grey =
        weights.empty() ? luma_of(picture.pixels(), order, backend) : mean_of_channels(picture.pixels(), weights);
    if (keeps_channels) cv::merge(std::vector(channels, grey), grey);
    picture.replace(grey);
  };
  return {{.takes = weights.empty() ? Levels::unknown : Levels::floats}, edit};
}

/// AlexNet's noise along the principal components of the colours. It gives floats, or with `keep_dtype` bytes for
/// bytes. Unlike upstream's, those do not wrap around.
ImageStep read_lighting(const Config& config) {
  const auto values = config.get<std::vector<double>>("eigval");
  const auto vectors = config.get<std::vector<std::vector<double>>>("eigvec");
  config.require(
      vectors.size() == 3 && std::ranges::all_of(vectors, [&](const auto& row) { return row.size() == values.size(); }),
      "eigvec", "must have 3 rows, each as long as eigval");
  const bool keeps_dtype = config.get("keep_dtype", false);
  const auto edit = [values, vectors, keeps_dtype, deviation = config.get("alphastd", 0.1),
                     to_rgb = config.get("to_rgb", true)](Picture& picture, Random& random) {
    cv::Scalar shift;
    for (size_t i = 0; i < values.size(); ++i)
      shift += cv::Scalar(vectors[0][i], vectors[1][i], vectors[2][i]) * (values[i] * random.normal(0, deviation));
    cv::Mat lit;
    (to_rgb ? with_outer_channels_swapped(picture.pixels()) : picture.pixels()).convertTo(lit, CV_32F);
    lit += shift;
    picture.replace(keeps_dtype && picture.levels() == Levels::bytes ? cut_to_bytes(lit) : lit);
  };
  return {{.gives = keeps_dtype ? Levels::bytes : Levels::floats,
           .largest_fill = values.empty() ? 0 : std::ranges::max(values)},
          edit};
}

/// Fills a random rectangle (Zhong et al., 2020) with a colour, or in mode "rand" with noise: normal if there is a
/// `fill_std`, and else uniform. mmcls cuts the rectangle to the image and the fill to bytes. In `torchvision_style`
/// one that does not fit is drawn again, and the fill is in floats.
class RandomErasing {
 public:
  explicit RandomErasing(const Config& config)
      : chance_(read_probability(config, "erase_prob", 0.5)),
        areas_(read_probability(config, "min_area_ratio", 0.02), read_probability(config, "max_area_ratio", 0.4)),
        is_noise_(config.choice("mode", {"const", "rand"}) == "rand"),
        is_torchvision_(config.get("torchvision_style", false)),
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

  ImageStep::Traits traits() const { return {.largest_fill = is_noise_ && !deviation_ ? 255 : largest_in(colour_)}; }

  void operator()(Picture& picture, Random& random) const {
    if (!random.chance(chance_)) return;
    const cv::Rect region = choose(picture.size(), random);
    if (region.empty()) return;
    cv::Mat& pixels = picture.own_pixels();
    cv::Mat fill(region.size(), CV_MAKETYPE(is_torchvision_ ? CV_32F : CV_8U, pixels.channels()));
    fill = colour_;  // It refuses over 4 channels, for which the constructor would leak.
    cv::RNG noise(random());
    const cv::Scalar mean = colour_ - cv::Scalar::all(is_torchvision_ ? 0 : 0.5);  // OpenCV rounds, and NumPy cuts.
    if (is_noise_ && deviation_) noise.fill(fill, cv::RNG::NORMAL, mean, *deviation_);
    if (is_noise_ && !deviation_) noise.fill(fill, cv::RNG::UNIFORM, cv::Scalar::all(0), cv::Scalar::all(256));
    fill.convertTo(pixels(region), pixels.depth());
  }

 private:
  cv::Rect choose(cv::Size image, Random& random) const {
    constexpr int kAttempts = 10;
    for (int tries = 0; tries < kAttempts; ++tries) {
      const double ratio = std::exp(random.uniform(std::log(ratios_.first), std::log(ratios_.second)));
      const double area = random.uniform(areas_.first, areas_.second) * image.area();
      const cv::Size size(std::min(round_to_even(std::sqrt(area / ratio)), image.width),
                          std::min(round_to_even(std::sqrt(area * ratio)), image.height));
      if (is_torchvision_ && (size.width == image.width || size.height == image.height)) continue;
      const cv::Size places = image - size + (is_torchvision_ ? cv::Size(1, 1) : cv::Size());
      return {cv::Point{random.below(places.width), random.below(places.height)}, size};
    }
    return {};
  }

  double chance_;
  std::pair<double, double> areas_;
  std::pair<double, double> ratios_;
  bool is_noise_;
  bool is_torchvision_;
  cv::Scalar colour_;
  std::optional<cv::Scalar> deviation_;
};

ImageStep read_random_erasing(const Config& config) {
  const RandomErasing erasing(config);
  return {erasing.traits(), erasing};
}

}  // namespace

void add_pixel_steps(Registry<Transform>& registry) {
  add_image_step(registry, "LoadImageFromFile", read_load_image);
  add_image_step(registry, "Normalize", read_normalize);
  add_image_step(registry, "ColorJitter", read_color_jitter);
  add_image_step(registry, "RandomGrayscale", read_random_grayscale);
  add_image_step(registry, "Lighting", read_lighting);
  add_image_step(registry, "RandomErasing", read_random_erasing);
  // A picture is the same to NumPy and to Pillow, so all that is left of these is the order of its channels.
  for (const auto& [name, key] : {std::pair{"NumpyToPIL", "to_rgb"}, {"PILToNumpy", "to_bgr"}}) {
    add_image_step(registry, name, [option = key](const Config& config) {
      return ImageStep([swaps = config.get(option, false)](Picture& picture, Random& /*random*/) {
        if (swaps) picture.replace(with_outer_channels_swapped(picture.pixels()));
      });
    });
  }
}

}  // namespace hookline
