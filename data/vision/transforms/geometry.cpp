// The steps that crop, pad and flip.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <opencv2/imgproc.hpp>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// How the pixels around an image are filled.
class Border {
 public:
  explicit Border(const Config& config)
      : colour_(read_colour(config, "pad_val", 0)), mask_fill_(read_mask_fill(config)) {
    const OrderedMap<int> modes{{"constant", cv::BORDER_CONSTANT},
                                {"edge", cv::BORDER_REPLICATE},
                                {"reflect", cv::BORDER_REFLECT_101},
                                {"symmetric", cv::BORDER_REFLECT}};
    mode_ = modes.at(config.choice("padding_mode", modes.keys()));
  }

  ImageStep::Traits traits() const { return {.largest_fill = mode_ == cv::BORDER_CONSTANT ? largest_in(colour_) : 0}; }

  void add(Picture& picture, cv::Size before, cv::Size after) const {
    if (before == cv::Size() && after == cv::Size()) return;
    cv::Mat padded;
    cv::copyMakeBorder(picture.pixels(), padded, before.height, after.height, before.width, after.width,
                       mode_ + cv::BORDER_ISOLATED, colour_);
    picture.replace(padded);
    picture.annotations().pad(before, after, mode_, mask_fill_);
  }

 private:
  cv::Scalar colour_;
  double mask_fill_;
  int mode_;
};

cv::Size shortfall(cv::Size size, cv::Size wanted) {
  return {std::max(wanted.width - size.width, 0), std::max(wanted.height - size.height, 0)};
}

/// `padding`: one number, [horizontal, vertical], or [left, top, right, bottom].
std::pair<cv::Size, cv::Size> read_padding(const Config& config) {
  const auto sides = config.get<std::vector<int>>("padding", {0});
  const bool is_sound = !sides.empty() && 4 % sides.size() == 0 && std::ranges::min(sides) >= 0 &&
                        std::ranges::max(sides) <= kLargestSide;
  config.require(is_sound, "padding", concat("must be 1, 2 or 4 numbers of 0 to ", kLargestSide));
  const auto side = [&](size_t index) { return is_sound ? sides[index % sides.size()] : 0; };
  return {{side(0), side(1)}, {side(2), side(3)}};
}

/// By `padding`, and then at the right and the bottom up to `size` or a square, and to multiples of `size_divisor`.
ImageStep read_pad(const Config& config) {
  const Border border(config);
  const cv::Size least = config.get_optional<Config>("size") ? read_size(config, "size") : cv::Size();
  const auto edit = [least, padding = read_padding(config), is_square = config.get("pad_to_square", false),
                     divisor = read_divisor(config, 1), border](Picture& picture, Random& /*random*/) {
    border.add(picture, padding.first, padding.second);
    const int longest = std::max(picture.size().width, picture.size().height);
    const cv::Size filled = picture.size() + shortfall(picture.size(), is_square ? cv::Size(longest, longest) : least);
    const cv::Size added = rounded_up(filled, divisor) - picture.size();
    border.add(picture, {}, added);
    picture.padding() += added;
  };
  return {border.traits(), edit};
}

/// `crop_padding`.
int read_crop_padding(const Config& config) {
  const int padding = config.get("crop_padding", 32);
  config.require(padding >= 0 && padding <= kLargestSide, "crop_padding", concat("must be from 0 to ", kLargestSide));
  return padding;
}

/// The central square that has `side` pixels once the short edge has `padding` more (Tan and Le, 2019).
cv::Rect efficientnet_square(cv::Size image, int side, int padding) {
  const double length = 1.0 * side / (side + padding) * std::min(image.width, image.height);
  const cv::Point corner(round_to_even((image.width - length) / 2), round_to_even((image.height - length) / 2));
  return cv::Rect(corner, cv::Size(std::max(cvFloor(length), 1), std::max(cvFloor(length), 1))) & cv::Rect({}, image);
}

ImageStep read_efficientnet_center_crop(const Config& config) {
  const cv::Size size = read_size(config, "crop_size");
  config.require(size.width == size.height, "crop_size", "must be one number with efficientnet_style");
  const auto edit = [size, padding = read_crop_padding(config), resize = read_resizer(config)](Picture& picture,
                                                                                               Random& /*random*/) {
    picture.crop(efficientnet_square(picture.size(), size.width, padding));
    resize(picture, size);
  };
  return {resizer_traits(config), edit};
}

/// A smaller image stays as it is, unless `pad_if_needed` centres it on a border.
ImageStep read_center_crop(const Config& config) {
  if (config.get("efficientnet_style", false)) return read_efficientnet_center_crop(config);
  if (config.is_probe()) read_efficientnet_center_crop(config);
  const Border border(config);
  const auto edit = [crop = read_size(config, "crop_size"), pads = config.get("pad_if_needed", false), border](
                        Picture& picture, Random& /*random*/) {
    const cv::Size missing = shortfall(picture.size(), crop);
    if (pads) border.add(picture, missing / 2, missing - missing / 2);
    const cv::Size spare = shortfall(crop, picture.size());
    picture.crop(
        {cv::Point(round_to_even(spare.width / 2.0), round_to_even(spare.height / 2.0)), picture.size() - spare});
  };
  return {border.traits(), edit};
}

cv::Rect place_anywhere(cv::Size crop, cv::Size image, Random& random) {
  const int top = random.below(image.height - crop.height + 1);
  return {cv::Point(random.below(image.width - crop.width + 1), top), crop};
}

/// The share that the commonest class has of the pixels that are not ignored, or 1 if there are none.
double largest_class_share(const cv::Mat& mask, int ignored) {
  cv::Mat bytes = mask;
  if (mask.depth() != CV_8U) mask.convertTo(bytes, CV_8U);
  cv::Mat counts;
  cv::calcHist(std::vector{bytes}, {0}, {}, counts, {256}, {0, 256});
  if (ignored >= 0 && ignored < 256) counts.at<float>(ignored) = 0;
  const double total = cv::sum(counts)[0];
  return total > 0 ? cv::norm(counts, cv::NORM_INF) / total : 1;
}

/// With `pad_if_needed`, each side of a small image gets all that is missing, or with `pad_just_enough` half of it.
/// A crop of which one class has `cat_max_ratio` or more is drawn again, up to ten times.
ImageStep read_random_crop(const Config& config) {
  const Border border(config);
  const auto edit = [crop = read_size(config, "size"), padding = read_padding(config),
                     pads = config.get("pad_if_needed", false), halves = config.get("pad_just_enough", false),
                     most = read_probability(config, "cat_max_ratio", 1), ignored = config.get("ignore_index", 255),
                     border](Picture& picture, Random& random) {
    border.add(picture, padding.first, padding.second);
    const cv::Size missing = shortfall(picture.size(), crop);
    const cv::Size margin = halves ? (missing + cv::Size(1, 1)) / 2 : missing;
    if (pads) border.add(picture, margin, margin);
    const auto draw = [&] { return place_anywhere(crop - shortfall(picture.size(), crop), picture.size(), random); };
    cv::Rect region = draw();
    const std::vector<Annotations::Item>& items = picture.annotations().items();
    const auto mask = std::ranges::find(items, FieldRole::mask, &Annotations::Item::role);
    for (int tries = 0; most < 1 && mask != items.end() && tries < 10; ++tries) {
      if (largest_class_share(mask->values(region), ignored) < most) break;
      region = draw();
    }
    picture.crop(region);
  };
  return {border.traits(), edit};
}

/// Inception's crop: a random fraction of the area, at a log-uniform aspect ratio. EfficientNet's draws the ratio and
/// the height uniformly.
class RandomResizedCrop {
 public:
  explicit RandomResizedCrop(const Config& config)
      : size_(read_size(config, "size")),
        areas_(read_range(config, "scale", {0.08, 1})),
        ratios_(read_range(config, "ratio", {3.0 / 4, 4.0 / 3})),
        attempts_(config.get("max_attempts", 10)),
        resize_(read_resizer(config)) {
    config.require(attempts_ >= 0, "max_attempts", "must not be negative");
    is_efficientnet_ = config.get("efficientnet_style", false);
    if (!is_efficientnet_ && !config.is_probe()) return;
    least_area_ = read_probability(config, "min_covered", 0.1);
    padding_ = read_crop_padding(config);
  }

  void operator()(Picture& picture, Random& random) const {
    picture.crop(is_efficientnet_ ? choose_as_efficientnet(picture.size(), random) : choose(picture.size(), random));
    resize_(picture, size_);
  }

 private:
  cv::Rect choose(cv::Size image, Random& random) const {
    for (int tries = 0; tries < attempts_; ++tries) {
      const double area = random.uniform(areas_.first, areas_.second) * image.area();
      const double ratio = std::exp(random.uniform(std::log(ratios_.first), std::log(ratios_.second)));
      const cv::Size crop(round_to_even(std::sqrt(area * ratio)), round_to_even(std::sqrt(area / ratio)));
      if (!crop.empty() && crop.width <= image.width && crop.height <= image.height)
        return place_anywhere(crop, image, random);
    }
    // The largest central crop of a permitted ratio.
    const cv::Size crop(std::clamp(round_to_even(image.height * ratios_.second), 1, image.width),
                        std::clamp(round_to_even(image.width / ratios_.first), 1, image.height));
    return {cv::Point((image - crop) / 2), crop};
  }

  cv::Rect choose_as_efficientnet(cv::Size image, Random& random) const {
    const double smallest = areas_.first * image.area();
    const double largest = areas_.second * image.area();
    for (int tries = 0; tries < attempts_; ++tries) {
      const double ratio = random.uniform(ratios_.first, ratios_.second);
      const int tallest =
          std::min({round_to_even(std::sqrt(largest / ratio)), cvFloor(image.width / ratio), image.height});
      const int height =
          round_to_even(random.uniform(std::min(round_to_even(std::sqrt(smallest / ratio)), tallest), tallest));
      const cv::Size crop(round_to_even(height * ratio), height);
      if (!crop.empty() && crop.area() >= std::max(smallest, least_area_ * image.area()) && crop.area() <= largest)
        return place_anywhere(crop, image, random);
    }
    return efficientnet_square(image, size_.height, padding_);
  }

  cv::Size size_;
  std::pair<double, double> areas_;
  std::pair<double, double> ratios_;
  int attempts_;
  Resizer resize_;
  bool is_efficientnet_;
  double least_area_ = 0;
  int padding_ = 0;
};

/// In at most one of the directions. They share one probability, or have one each.
ImageStep read_random_flip(const Config& config) {
  const OrderedMap<int> codes{{"horizontal", 1}, {"vertical", 0}, {"diagonal", -1}};
  std::vector<int> directions;
  for (const std::string& name : config.get<std::vector<std::string>>("direction", {"horizontal"})) {
    config.require(codes.contains(name), "direction", "must be horizontal, vertical or diagonal");
    directions.push_back(codes.at(name));
  }
  auto chances = config.get<std::vector<double>>("flip_prob", {0.5});
  if (chances.size() == 1) chances.assign(directions.size(), chances[0] / static_cast<double>(directions.size()));
  config.require(!chances.empty() && chances.size() == directions.size() && std::ranges::min(chances) >= 0 &&
                     std::reduce(chances.begin(), chances.end()) <= 1 + 1e-9,
                 "flip_prob", "must be one probability, or one for each direction, with a sum of at most 1");
  return ImageStep([directions, chances](Picture& picture, Random& random) {
    double draw = random.uniform();
    for (size_t i = 0; i < directions.size(); ++i) {
      draw -= chances[i];
      if (draw >= 0) continue;
      cv::Mat flipped;
      cv::flip(picture.pixels(), flipped, directions[i]);
      picture.annotations().flip(flipped.size(), directions[i]);
      return picture.replace(flipped);
    }
  });
}

}  // namespace

void add_geometry(Registry<Transform>& registry) {
  add_image_step(registry, "Pad", read_pad);
  add_image_step(registry, "CenterCrop", read_center_crop);
  add_image_step(registry, "RandomCrop", read_random_crop);
  add_image_step(registry, "RandomResizedCrop",
                 [](const Config& config) { return ImageStep(resizer_traits(config), RandomResizedCrop(config)); });
  add_image_step(registry, "RandomFlip", read_random_flip);
}

}  // namespace hookline
