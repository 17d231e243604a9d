// The steps that resize.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <opencv2/core.hpp>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// Keeps the aspect ratio, and gives `length` to the edge that the option `edge_key` names, unless the longer one would
/// then be above `longest`.
ImageStep fit_edge(const Config& config, int length, const char* edge_key, int64_t longest = INT32_MAX) {
  const auto edit = [length, longest, edge = config.choice(edge_key, {"short", "long", "height", "width"}),
                     resize = read_resizer(config)](Picture& picture, Random& /*random*/) {
    const cv::Size size = picture.size();
    const bool fixes_width = edge == "width" || (edge == "short" && size.width < size.height) ||
                             (edge == "long" && size.width > size.height);
    const int64_t other =
        fixes_width ? int64_t{length} * size.height / size.width : int64_t{length} * size.width / size.height;
    const auto fixed = static_cast<int>(other > longest ? longest * length / other : length);
    const auto free = static_cast<int>(std::min(other, longest));
    resize(picture, fixes_width ? cv::Size(fixed, free) : cv::Size(free, fixed));
  };
  return {resizer_traits(config), edit};
}

ImageStep read_resize_edge(const Config& config) {
  const int length = config.get<int>("scale");
  config.require(length >= 1 && length <= kLargestSide, "scale", concat("must be from 1 to ", kLargestSide));
  const int longest = config.get_optional<int>("max_size").value_or(INT32_MAX);
  config.require(longest > length, "max_size", "must be above the size of the other edge");
  return fit_edge(config, length, "edge", longest);
}

cv::Size scaled(cv::Size2d size, double across, double down) {
  const auto side = [](double length) { return cvFloor(std::min(length + 0.5, 1e9)); };
  return {side(size.width * across), side(size.height * down)};
}

/// To the size that `choose` gives for an image's. With `keep_ratio` it fits within that, either way up.
ImageStep resize_to(const Config& config, std::function<cv::Size(cv::Size, Random&)> choose) {
  const auto edit = [choose = std::move(choose), keeps_ratio = config.get("keep_ratio", false),
                     resize = read_resizer(config)](Picture& picture, Random& random) {
    const cv::Size target = choose(picture.size(), random);
    if (!keeps_ratio) return resize(picture, target);
    const cv::Size2d size = picture.size();
    const double factor = std::min(std::max(target.width, target.height) / std::max(size.width, size.height),
                                   std::min(target.width, target.height) / std::min(size.width, size.height));
    resize(picture, scaled(size, factor, factor));
  };
  return {resizer_traits(config), edit};
}

/// To `size`, or with [side, -1] as ResizeEdge does, or by `scale_factor`.
ImageStep read_resize(const Config& config) {
  if (const auto factors = config.get<std::vector<double>>("scale_factor", {}); !factors.empty()) {
    config.require(factors.size() <= 2 && std::ranges::min(factors) > 0, "scale_factor",
                   "must be one number above 0, or one for the width and one for the height");
    if (!config.get_optional<Config>("size"))
      return resize_to(config, [factors](cv::Size size, Random& /*random*/) {
        return scaled(size, factors.front(), factors.back());
      });
    config.locate("scale_factor").warn("has no effect, here or upstream, as a size is given too");
  }
  const auto sides = config.get<std::vector<int>>("size");
  if (sides.size() == 2 && sides[1] == -1 && sides[0] >= 1 && sides[0] <= kLargestSide)
    return fit_edge(config, sides[0], "adaptive_side");
  config.choice("adaptive_side", {"short", "long", "height", "width"});
  return resize_to(config,
                   [target = read_size(config, "size")](cv::Size /*size*/, Random& /*random*/) { return target; });
}

/// Each is [width, height], or one side of a square.
std::vector<cv::Size> sizes_in(const Config& config, const char* key, const std::vector<std::vector<int>>& listed) {
  std::vector<cv::Size> sizes;
  for (const std::vector<int>& sides : listed) {
    config.require(
        !sides.empty() && sides.size() <= 2 && std::ranges::min(sides) >= 1 && std::ranges::max(sides) <= kLargestSide,
        key, concat("must have sizes as [width, height], of 1 to ", kLargestSide));
    sizes.emplace_back(sides.front(), sides.back());
  }
  return sizes;
}

/// To `scale`, or else the image's size, times a ratio in `ratio_range`. Or to any size between two `scale`s.
ImageStep read_random_resize(const Config& config) {
  auto listed = config.get<std::vector<std::vector<int>>>("scale", {});
  if (listed.size() == 2 && listed[0].size() == 1 && listed[1].size() == 1) listed = {{listed[0][0], listed[1][0]}};
  const std::vector<cv::Size> sizes = sizes_in(config, "scale", listed);
  config.require(sizes.size() <= 2, "scale", "must be one size or two");
  if (sizes.size() == 2) {
    if (config.get_optional<Value>("ratio_range"))
      config.locate("ratio_range").warn("has no effect, here or upstream, with two scales");
    return resize_to(config, [sizes](cv::Size /*size*/, Random& random) {
      const auto between = [&](int one, int other) {
        return std::min(one, other) + random.below(std::abs(one - other) + 1);
      };
      return cv::Size{between(sizes[0].width, sizes[1].width), between(sizes[0].height, sizes[1].height)};
    });
  }
  config.get<std::vector<double>>("ratio_range");
  const auto ratios = read_range(config, "ratio_range", {1, 1});
  return resize_to(config, [sizes, ratios](cv::Size size, Random& random) {
    const cv::Size2d wanted = cv::Size2d(sizes.empty() ? size : sizes[0]) * random.uniform(ratios.first, ratios.second);
    return scaled(wanted - cv::Size2d(0.5, 0.5), 1, 1);
  });
}

ImageStep read_random_choice_resize(const Config& config) {
  auto listed = config.get<std::vector<std::vector<int>>>("scales");
  if (config.peek().get("scales").form() == Value::Form::tuple && listed.size() == 2)
    listed = {{listed[0][0], listed[1][0]}};
  config.require(!listed.empty(), "scales", "must not be empty");
  return resize_to(config, [sizes = sizes_in(config, "scales", listed)](cv::Size /*size*/, Random& random) {
    return sizes[random.below(sizes.size())];
  });
}

ImageStep read_resize_to_multiple(const Config& config) {
  const auto edit = [divisor = read_divisor(config, 32),
                     resize = read_resizer(config.with_default("interpolation", "bilinear"))](
                        Picture& picture, Random& /*random*/) { resize(picture, rounded_up(picture.size(), divisor)); };
  return {resizer_traits(config), edit};
}

}  // namespace

void add_resizes(Registry<Transform>& registry) {
  add_image_step(registry, "Resize", read_resize);
  add_image_step(registry, "ResizeEdge", read_resize_edge);
  add_image_step(registry, "RandomResize", read_random_resize);
  add_image_step(registry, "RandomChoiceResize", read_random_choice_resize);
  add_image_step(registry, "ResizeToMultiple", read_resize_to_multiple);
}

}  // namespace hookline
