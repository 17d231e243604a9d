#include <hookline/data/vision/images/colour.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include <opencv2/imgproc.hpp>

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

using Histogram = std::array<int64_t, 256>;

cv::Mat blend(const cv::Mat& image, const cv::Mat& plain, double factor, Backend backend) {
  cv::Mat wide;
  cv::Mat wide_plain;
  image.convertTo(wide, CV_32F);
  plain.convertTo(wide_plain, CV_32F);
  cv::addWeighted(wide, factor, wide_plain, 1 - factor, 0, wide);
  if (image.depth() == CV_8U) return cut_to_bytes(wide);
  const float white = backend == Backend::torch ? 1 : 255;
  for (float& level : std::span(wide.ptr<float>(), wide.total() * wide.channels()))
    level = std::clamp(level, 0.0F, white);
  return wide;
}

void require_colours(const cv::Mat& image) {
  if (image.channels() != 3)
    throw Error(concat("this step needs 1 or 3 channels, and the image has ", image.channels(), "; leave it out"));
}

cv::Mat looked_up(const cv::Mat& image, const cv::Mat& table) {
  cv::Mat result;
  cv::LUT(image, table, result);
  return result;
}

cv::Mat blend_with_level(const cv::Mat& image, double level, double factor, Backend backend) {
  if (image.depth() != CV_8U)
    return blend(image, cv::Mat(image.rows, image.cols * image.channels(), CV_32F, level).reshape(image.channels()),
                 factor, backend);
  cv::Mat levels(1, 256, CV_8U);
  std::iota(levels.ptr(), levels.ptr() + 256, 0);
  return looked_up(image, blend(levels, cv::Mat(1, 256, CV_8U, level), factor, backend));
}

cv::Mat pillow_luma(const cv::Mat& image, Channels order) {
  const int first = order == Channels::rgb ? 19595 : 7471;  // The weights have 16 bits, and OpenCV's 15.
  const int last = 19595 + 7471 - first;
  cv::Mat luma(image.size(), CV_8U);
  for (int y = 0; y < image.rows; ++y) {
    const uint8_t* __restrict pixel = image.ptr(y);
    for (uint8_t& level : std::span(luma.ptr(y), luma.cols)) {
      level = static_cast<uint8_t>((first * pixel[0] + 38470 * pixel[1] + last * pixel[2] + 0x8000) >> 16);
      pixel += 3;
    }
  }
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

cv::Mat cut_to_bytes(const cv::Mat& floats) {
  cv::Mat result(floats.size(), CV_8UC(floats.channels()));
  const int length = floats.cols * floats.channels();
  for (int y = 0; y < floats.rows; ++y) {
    std::transform(floats.ptr<float>(y), floats.ptr<float>(y) + length, result.ptr(y),
                   [](float level) { return static_cast<uint8_t>(std::clamp(level, 0.0F, 255.0F)); });
  }
  return result;
}

cv::Mat map_levels(const cv::Mat& image, const std::function<double(double)>& function) {
  if (image.depth() != CV_8U) {
    cv::Mat result = image.clone();
    for (float& level : std::span(result.ptr<float>(), result.total() * result.channels()))
      level = static_cast<float>(function(level));
    return result;
  }
  cv::Mat table(1, 256, CV_8U);
  for (int level = 0; level < 256; ++level)
    table.ptr()[level] = static_cast<uint8_t>(std::clamp(function(level), 0., 255.));
  return looked_up(image, table);
}

cv::Mat solarize(const cv::Mat& image, double threshold) {
  return map_levels(image, [=](double level) { return level < threshold ? level : 255 - level; });
}

cv::Mat posterize(const cv::Mat& image, double bits) {
  const int step = 256 >> static_cast<int>(std::clamp(std::ceil(bits), 0.0, 8.0));
  return map_levels(image, [=](double level) { return level - std::fmod(level, step); });
}

cv::Mat scale_brightness(const cv::Mat& image, double factor, Backend backend) {
  return blend_with_level(image, 0, factor, backend);
}

cv::Mat scale_contrast(const cv::Mat& image, double factor, Channels order, Backend backend) {
  double mean = cv::sum(luma_of(image, order, backend))[0] / static_cast<double>(image.total());
  if (backend != Backend::torch) mean = backend == Backend::pillow ? std::round(mean) : std::nearbyint(mean);
  return blend_with_level(image, mean, factor, backend);
}

cv::Mat luma_of(const cv::Mat& image, Channels order, Backend backend) {
  if (image.channels() == 1) return image;
  require_colours(image);
  if (backend == Backend::pillow && image.depth() == CV_8U) return pillow_luma(image, order);
  cv::Mat luma;
  if (backend == Backend::torch && order == Channels::rgb) {
    cv::transform(image, luma, cv::Matx13f(0.2989F, 0.587F, 0.114F));  // Its weight for red is not 0.299.
  } else {
    cv::cvtColor(image, luma, order == Channels::rgb ? cv::COLOR_RGB2GRAY : cv::COLOR_BGR2GRAY);
  }
  return luma;
}

cv::Mat mean_of_channels(const cv::Mat& image, const std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  cv::Mat wide;
  image.convertTo(wide, CV_64F);
  cv::Mat result(image.size(), CV_8U);
  const double* level = wide.ptr<double>();
  for (uint8_t& grey : std::span(result.ptr(), result.total())) {
    double sum = 0;
    for (const double weight : weights) sum += weight / total * *level++;
    grey = static_cast<uint8_t>(std::clamp(sum, 0.0, 255.0));
  }
  return result;
}

cv::Mat scale_saturation(const cv::Mat& image, double factor, Channels order, Backend backend) {
  if (image.channels() == 1) return image;
  cv::Mat greys;
  cv::cvtColor(luma_of(image, order, backend), greys, cv::COLOR_GRAY2BGR);
  // OpenCV rounds the result, and Pillow cuts it off.
  if (backend != Backend::cv2 || image.depth() != CV_8U) return blend(image, greys, factor, backend);
  cv::addWeighted(image, factor, greys, 1 - factor, 0, greys);
  return greys;
}

cv::Mat scale_sharpness(const cv::Mat& image, double factor, Backend backend) {
  cv::Mat blurred;
  cv::filter2D(image, blurred, -1, cv::Matx33d(1, 1, 1, 1, 5, 1, 1, 1, 1) * (1.0 / 13), {-1, -1}, 0,
               cv::BORDER_REFLECT_101 + cv::BORDER_ISOLATED);
  if (backend != Backend::cv2) {  // The others leave the outermost pixels as they are.
    for (const int row : {0, image.rows - 1}) image.row(row).copyTo(blurred.row(row));
    for (const int column : {0, image.cols - 1}) image.col(column).copyTo(blurred.col(column));
  }
  return blend(image, blurred, factor, Backend::cv2);
}

cv::Mat turn_hue(const cv::Mat& image, double fraction, Channels order, Backend backend) {
  if (image.channels() == 1) return image;
  require_colours(image);
  const bool is_cut =
      image.depth() != CV_8U && backend != Backend::torch;  // mmcv turns the hue of bytes, whatever it is given.
  cv::Mat hsv;
  cv::cvtColor(is_cut ? cut_to_bytes(image) : image, hsv,
               order == Channels::rgb ? cv::COLOR_RGB2HSV_FULL : cv::COLOR_BGR2HSV_FULL);
  if (hsv.depth() == CV_8U) {
    const auto turn = static_cast<uint8_t>(static_cast<int>(fraction * 255));
    for (size_t i = 0; i < hsv.total(); ++i) hsv.ptr()[3 * i] += turn;
  } else {
    for (cv::Vec3f& pixel : std::span(hsv.ptr<cv::Vec3f>(), hsv.total()))
      pixel[0] = static_cast<float>(std::fmod(pixel[0] + (fraction + 1) * 360, 360));
  }
  cv::cvtColor(hsv, hsv, order == Channels::rgb ? cv::COLOR_HSV2RGB_FULL : cv::COLOR_HSV2BGR_FULL);
  if (is_cut) hsv.convertTo(hsv, CV_32F);
  return hsv;
}

cv::Mat stretch_levels(const cv::Mat& image) {
  return by_histogram(image, [](const cv::Mat& plane, const Histogram& counts) {
    const auto low = static_cast<int>(std::ranges::find_if(counts, std::identity()) - counts.begin());
    const int high = brightest_in(counts);
    if (low >= high) return plane;
    const double scale = 255.0 / (high - low);
    return map_levels(plane, [&](double level) { return level * scale - low * scale; });
  });
}

cv::Mat equalize_levels(const cv::Mat& image) {
  return by_histogram(image, [](const cv::Mat& plane, const Histogram& counts) {
    const int64_t step = (static_cast<int64_t>(plane.total()) - counts[brightest_in(counts)]) / 255;
    if (step == 0) return plane;
    Histogram darker{};
    std::exclusive_scan(counts.begin(), counts.end(), darker.begin(), step / 2);
    return map_levels(plane, [&](double level) {
      return std::floor(static_cast<double>(darker[static_cast<size_t>(level)]) / static_cast<double>(step));
    });
  });
}

}  // namespace hookline
