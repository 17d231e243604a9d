// The steps that warp an image by a random matrix.

#include <opencv2/imgproc.hpp>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/images/affine.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// `draw` gives the matrix for an image of a size.
ImageStep random_warp(const Config& config, double chance, int interpolation,
                      std::function<cv::Mat(cv::Size, Random&)> draw, decltype(&warped) warp = warped_as_pillow) {
  const cv::Scalar colour = read_colour(config, "pad_val", 0);
  const auto edit = [=, mask_fill = read_mask_fill(config), draw = std::move(draw)](Picture& picture, Random& random) {
    if (!random.chance(chance)) return;
    const cv::Mat matrix = draw(picture.size(), random);
    picture.annotations().warp(matrix, mask_fill);
    picture.replace(warp(picture.pixels(), matrix, interpolation, colour));
  };
  return {{.largest_fill = largest_in(colour), .warps = true}, edit};
}

/// MMSegmentation's.
ImageStep read_random_rotate(const Config& config) {
  config.get<double>("prob");
  const auto draw = [degrees = read_interval(config, "degree"), centre = read_centre(config)](cv::Size size,
                                                                                              Random& random) {
    return Affine{.degrees = random.uniform(degrees.first, degrees.second)}.around(centre.value_or(centre_of(size)));
  };
  return random_warp(config, read_probability(config, "prob", 1), cv::INTER_LINEAR, draw, warped);
}

/// torchvision's, for which the first pixel's centre is at 0.5.
ImageStep read_random_affine(const Config& config) {
  const auto shifts = config.get<std::vector<double>>("translate", {0, 0});
  config.require(shifts.size() == 2 && std::ranges::min(shifts) >= 0 && std::ranges::max(shifts) <= 1, "translate",
                 "must be two fractions from 0 to 1, of the width and the height");
  auto shears = config.get<std::vector<double>>("shear", {0});
  config.require(!shears.empty() && 4 % shears.size() == 0, "shear", "must be 1, 2 or 4 angles");
  if (shears.size() == 1) shears.insert(shears.begin(), -shears[0]);
  shears.resize(4);
  const auto draw = [=, degrees = read_interval(config, "degrees"), scales = read_range(config, "scale", {1, 1}),
                     centre = read_centre(config)](cv::Size size, Random& random) {
    const auto slope = [&](size_t first) {
      return std::tan(random.uniform(shears[first], shears[first + 1]) * CV_PI / 180);
    };
    const auto shift = [&](double most) { return std::round(random.uniform(-most, most)); };
    const Affine affine{{slope(0), slope(2)},
                        random.uniform(degrees.first, degrees.second),
                        random.uniform(scales.first, scales.second),
                        {shift(shifts[0] * size.width), shift(shifts[1] * size.height)}};
    return affine.around(centre ? *centre - cv::Point2d(0.5, 0.5) : centre_of(size));
  };
  return random_warp(config, 1, read_interpolation(config, "nearest"), draw);
}

/// Moves each corner inwards, by up to `distortion_scale` of half the image.
ImageStep read_random_perspective(const Config& config) {
  const auto draw = [distortion = read_probability(config, "distortion_scale", 0.5)](cv::Size size, Random& random) {
    const cv::Size half = size / 2;
    // With the last entry of the matrix at 1, each corner gives two linear equations for the other eight.
    cv::Mat terms;
    cv::Mat places;
    for (const cv::Point corner : {cv::Point(0, 0), {1, 0}, {1, 1}, {0, 1}}) {
      const double x = corner.x * (size.width - 1) - 0.5;
      const double y = corner.y * (size.height - 1) - 0.5;
      const double u = x + (1 - 2 * corner.x) * random.below(cvFloor(distortion * half.width) + 1);
      const double v = y + (1 - 2 * corner.y) * random.below(cvFloor(distortion * half.height) + 1);
      terms.push_back(
          cv::Mat(cv::Matx<double, 2, 8>(x, y, 1, 0, 0, 0, -u * x, -u * y, 0, 0, 0, x, y, 1, -v * x, -v * y)));
      places.push_back(cv::Mat(cv::Matx21d(u, v)));
    }
    cv::Mat entries;
    cv::solve(terms, places, entries, cv::DECOMP_SVD);
    entries.push_back(1.0);
    return entries.reshape(1, 3);
  };
  return random_warp(config, read_probability(config, "prob", 0.5), read_interpolation(config, "bilinear"), draw);
}

}  // namespace

void add_warps(Registry<Transform>& registry) {
  add_image_step(registry, "RandomRotate", read_random_rotate);
  add_image_step(registry, "RandomAffine", read_random_affine);
  add_image_step(registry, "RandomPerspective", read_random_perspective);
}

}  // namespace hookline
