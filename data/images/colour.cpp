#include <hookline/data/images/colour.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <opencv2/imgproc.hpp>

namespace hookline {
namespace {

using Histogram = std::array<int64_t, 256>;

/// Upstream cuts off the fraction, where OpenCV's conversions would round.
cv::Mat blend(const cv::Mat& image, const cv::Mat& plain, double factor) {
  cv::Mat wide;
  cv::Mat wide_plain;
  image.convertTo(wide, CV_32F);
  plain.convertTo(wide_plain, CV_32F);
  cv::addWeighted(wide, factor, wide_plain, 1 - factor, 0, wide);
  cv::Mat result(image.size(), image.type());
  std::transform(wide.ptr<float>(), wide.ptr<float>() + wide.total() * wide.channels(), result.ptr(),
                 [](float level) { return static_cast<uint8_t>(std::clamp(level, 0.0F, 255.0F)); });
  return result;
}

cv::Mat looked_up(const cv::Mat& image, const cv::Mat& table) {
  cv::Mat result;
  cv::LUT(image, table, result);
  return result;
}

cv::Mat blend_with_level(const cv::Mat& image, double level, double factor) {
  cv::Mat levels(1, 256, CV_8U);
  std::iota(levels.ptr(), levels.ptr() + 256, 0);
  return looked_up(image, blend(levels, cv::Mat(1, 256, CV_8U, level), factor));
}

cv::Mat luma_of(const cv::Mat& image, Channels order) {
  if (image.channels() == 1) return image;
  cv::Mat luma;
  cv::cvtColor(image, luma, order == Channels::rgb ? cv::COLOR_RGB2GRAY : cv::COLOR_BGR2GRAY);
  return luma;
}

cv::Mat by_histogram(const cv::Mat& image, const std::function<cv::Mat(const cv::Mat&, const Histogram&)>& adjust) {
  std::vector<cv::Mat> planes;
  cv::split(image, planes);
  for (cv::Mat& plane : planes) {
    Histogram counts{};
    std::for_each(plane.ptr(), plane.ptr() + plane.total(), [&](uint8_t level) { ++counts[level]; });
    plane = adjust(plane, counts);
  }
  cv::Mat result;
  cv::merge(planes, result);
  return result;
}

int brightest_in(const Histogram& counts) {
  int level = 255;
  while (level > 0 && counts[level] == 0) --level;
  return level;
}

}  // namespace

cv::Mat map_levels(const cv::Mat& image, const std::function<double(int)>& function) {
  cv::Mat table(1, 256, CV_8U);
  for (int level = 0; level < 256; ++level)
    table.ptr()[level] = static_cast<uint8_t>(std::clamp(function(level), 0., 255.));
  return looked_up(image, table);
}

cv::Mat scale_brightness(const cv::Mat& image, double factor) { return blend_with_level(image, 0, factor); }

cv::Mat scale_contrast(const cv::Mat& image, double factor, Channels order) {
  return blend_with_level(image, std::nearbyint(cv::mean(luma_of(image, order))[0]), factor);
}

cv::Mat greys_of(const cv::Mat& image, Channels order) {
  cv::Mat greys = luma_of(image, order);
  if (image.channels() > 1) cv::cvtColor(greys, greys, cv::COLOR_GRAY2BGR);
  return greys;
}

cv::Mat scale_saturation(const cv::Mat& image, double factor, Channels order, bool rounds) {
  if (image.channels() == 1) return image;
  cv::Mat greys = greys_of(image, order);
  if (!rounds) return blend(image, greys, factor);
  cv::addWeighted(image, factor, greys, 1 - factor, 0, greys);
  return greys;
}

cv::Mat scale_sharpness(const cv::Mat& image, double factor) {
  cv::Mat blurred;
  cv::filter2D(image, blurred, -1, cv::Matx33d(1, 1, 1, 1, 5, 1, 1, 1, 1) * (1.0 / 13), {-1, -1}, 0,
               cv::BORDER_REFLECT_101 + cv::BORDER_ISOLATED);
  return blend(image, blurred, factor);
}

cv::Mat turn_hue(const cv::Mat& image, double fraction, Channels order) {
  if (image.channels() == 1) return image;
  cv::Mat hsv;
  cv::cvtColor(image, hsv, order == Channels::rgb ? cv::COLOR_RGB2HSV_FULL : cv::COLOR_BGR2HSV_FULL);
  const auto turn = static_cast<uint8_t>(static_cast<int>(fraction * 255));
  for (size_t i = 0; i < hsv.total(); ++i) hsv.ptr()[3 * i] += turn;
  cv::cvtColor(hsv, hsv, order == Channels::rgb ? cv::COLOR_HSV2RGB_FULL : cv::COLOR_HSV2BGR_FULL);
  return hsv;
}

cv::Mat stretch_levels(const cv::Mat& image) {
  return by_histogram(image, [](const cv::Mat& plane, const Histogram& counts) {
    const auto low = static_cast<int>(std::ranges::find_if(counts, std::identity()) - counts.begin());
    const int high = brightest_in(counts);
    if (low >= high) return plane;
    const double scale = 255.0 / (high - low);
    return map_levels(plane, [&](int level) { return level * scale - low * scale; });
  });
}

cv::Mat equalize_levels(const cv::Mat& image) {
  return by_histogram(image, [](const cv::Mat& plane, const Histogram& counts) {
    const int64_t step = (static_cast<int64_t>(plane.total()) - counts[brightest_in(counts)]) / 255;
    if (step == 0) return plane;
    Histogram darker{};
    std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), step / 2);
    return map_levels(
        plane, [&](int level) { return std::floor(static_cast<double>(darker[level]) / static_cast<double>(step)); });
  });
}

}  // namespace hookline
