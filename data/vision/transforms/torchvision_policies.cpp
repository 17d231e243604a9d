// AutoAugment, RandAugment and TrivialAugment (Müller and Hutter, 2021) as torchvision has them: on RGB bytes, with
// Pillow's arithmetic, and with magnitudes in bins.

#include <hookline/data/builtins.h>
#include <hookline/data/vision/images/affine.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// The random policies choose from those before `invert`.
enum class PolicyOp : uint8_t {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  auto_contrast,
  equalize,
  invert
};

/// The operations, and how far each goes in the last bin.
class AugmentationSpace {
 public:
  AugmentationSpace(const Config& config, bool is_wide)
      : is_wide_(is_wide),
        interpolation_(read_interpolation(config, "nearest")),
        fill_(read_colour(config, "pad_val", 0)),
        mask_fill_(read_mask_fill(config)) {}

  static ImageStep::Traits traits() { return {.takes = Levels::bytes, .warps = true}; }
  static PolicyOp any_op(Random& random) { return PolicyOp(random.below(static_cast<int>(PolicyOp::invert))); }

  /// `strength` is from 0 to 1.
  void apply(Picture& picture, PolicyOp op, double strength, Random& random) const {
    using enum PolicyOp;
    const cv::Mat image = picture.pixels();
    const double by = random.chance(0.5) ? strength : -strength;
    const double slope = by * (is_wide_ ? 0.99 : 0.3);
    const double factor = 1 + by * (is_wide_ ? 0.99 : 0.9);
    const auto shift = [&](int side) { return std::trunc(by * (is_wide_ ? 32 : 150.0 / 331 * side)); };
    const auto move = [&](const Affine& affine, cv::Point2d centre = {-0.5, -0.5}) {
      picture.annotations().warp(affine.around(centre), mask_fill_);
      return warped_as_pillow(image, affine.around(centre), interpolation_, fill_);
    };
    picture.replace([&] {
      switch (op) {
        case shear_x:
          return move({.slopes = {slope, 0}});
        case shear_y:
          return move({.slopes = {0, slope}});
        case translate_x:
          return move({.shift = {shift(image.cols), 0}});
        case translate_y:
          return move({.shift = {0, shift(image.rows)}});
        case rotate:
          return move({.degrees = by * (is_wide_ ? 135 : 30)}, centre_of(image.size()));
        case brightness:
          return scale_brightness(image, factor, Backend::pillow);
        case color:
          return scale_saturation(image, factor, Channels::rgb, Backend::pillow);
        case contrast:
          return scale_contrast(image, factor, Channels::rgb, Backend::pillow);
        case sharpness:
          return scale_sharpness(image, factor, Backend::pillow);
        case posterize:
          return hookline::posterize(image, 8 - round_to_even(strength * (is_wide_ ? 6 : 4)));
        case solarize:
          return hookline::solarize(image, 255 * (1 - strength));
        case auto_contrast:
          return stretch_levels(image);
        case equalize:
          return equalize_levels(image);
        case invert:
          return hookline::solarize(image, 0);
        default:
          return cv::Mat(image);
      }
    }());
  }

 private:
  bool is_wide_;
  int interpolation_;
  cv::Scalar fill_;
  double mask_fill_;
};

int read_bins(const Config& config) {
  const int bins = config.get("num_magnitude_bins", 31);
  config.require(bins >= 2, "num_magnitude_bins", "must be at least 2");
  return bins;
}

ImageStep read_torchvision_rand_augment(const Config& config) {
  const int bins = read_bins(config);
  const int bin = config.get("magnitude", 9);
  const int count = config.get("num_ops", 2);
  config.require(bin >= 0 && bin < bins, "magnitude", "must be at least 0 and below num_magnitude_bins");
  config.require(count >= 0, "num_ops", "must not be negative");
  const auto edit = [=, space = AugmentationSpace(config, /*is_wide=*/false)](Picture& picture, Random& random) {
    for (int i = 0; i < count; ++i) space.apply(picture, AugmentationSpace::any_op(random), bin / (bins - 1.0), random);
  };
  return {AugmentationSpace::traits(), edit};
}

ImageStep read_trivial_augment(const Config& config) {
  const auto edit = [bins = read_bins(config), space = AugmentationSpace(config, /*is_wide=*/true)](Picture& picture,
                                                                                                    Random& random) {
    const PolicyOp op = AugmentationSpace::any_op(random);
    space.apply(picture, op, random.below(bins) / (bins - 1.0), random);
  };
  return {AugmentationSpace::traits(), edit};
}

ImageStep read_torchvision_auto_augment(const Config& config) {
  using enum PolicyOp;
  struct Learned {
    PolicyOp op;
    double chance;
    /// Of ten.
    int bin = 0;
  };
  // Two in a row are one of the 25 policies that were learned on ImageNet.
  static const std::vector<Learned> learned{
      {posterize, 0.4, 8}, {rotate, 0.6, 9},    {solarize, 0.6, 5},  {auto_contrast, 0.6}, {equalize, 0.8},
      {equalize, 0.6},     {posterize, 0.6, 7}, {posterize, 0.6, 6}, {equalize, 0.4},      {solarize, 0.2, 4},
      {equalize, 0.4},     {rotate, 0.8, 8},    {solarize, 0.6, 3},  {equalize, 0.6},      {posterize, 0.8, 5},
      {equalize, 1},       {rotate, 0.2, 3},    {solarize, 0.6, 8},  {equalize, 0.6},      {posterize, 0.4, 6},
      {rotate, 0.8, 8},    {color, 0.4, 0},     {rotate, 0.4, 9},    {equalize, 0.6},      {equalize, 0},
      {equalize, 0.8},     {invert, 0.6},       {equalize, 1},       {color, 0.6, 4},      {contrast, 1, 8},
      {rotate, 0.8, 8},    {color, 1, 2},       {color, 0.8, 8},     {solarize, 0.8, 7},   {sharpness, 0.4, 7},
      {invert, 0.6},       {shear_x, 0.6, 5},   {equalize, 1},       {color, 0.4, 0},      {equalize, 0.6},
      {equalize, 0.4},     {solarize, 0.2, 4},  {solarize, 0.6, 5},  {auto_contrast, 0.6}, {invert, 0.6},
      {equalize, 1},       {color, 0.6, 4},     {contrast, 1, 8},    {equalize, 0.8},      {equalize, 0.6}};
  config.choice("policy", {"imagenet"});
  const auto edit = [space = AugmentationSpace(config, /*is_wide=*/false)](Picture& picture, Random& random) {
    for (const auto& [op, chance, bin] : std::span(learned).subspan(2 * random.below(learned.size() / 2), 2)) {
      if (random.chance(chance)) space.apply(picture, op, bin / 9.0, random);
    }
  };
  return {AugmentationSpace::traits(), edit};
}

}  // namespace

void add_torchvision_policies(Registry<Transform>& registry) {
  add_image_step(registry, "torchvision/AutoAugment", read_torchvision_auto_augment);
  add_image_step(registry, "torchvision/RandAugment", read_torchvision_rand_augment);
  add_image_step(registry, "torchvision/TrivialAugmentWide", read_trivial_augment);
}

}  // namespace hookline
