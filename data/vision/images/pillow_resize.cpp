// Rows first and columns second, with weights of 22 bits and a rounding to bytes between the passes: those three
// choices are what it takes to get Pillow's bytes.

#include <hookline/data/vision/images/pillow_resize.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#if defined(__x86_64__) && !defined(HOOKLINE_SANITIZE)  // Clones are chosen before a sanitizer has started.
#define HOOKLINE_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define HOOKLINE_ALSO_FOR_AVX2
#endif

namespace hookline {
// It has a name, because clang leaves out what the clones of a file-local function call.
namespace pillow {

constexpr int kWeightBits = 22;
constexpr int32_t kHalfLevel = 1 << (kWeightBits - 1);

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

double radius_of(PillowFilter filter) {
  return filter == PillowFilter::box       ? 0.5
         : filter == PillowFilter::bicubic ? 2
         : filter == PillowFilter::lanczos ? 3
                                           : 1;
}

double filter_weight(PillowFilter filter, double offset) {
  if (filter == PillowFilter::box) return offset > -0.5 && offset <= 0.5 ? 1 : 0;
  const double x = std::abs(offset);
  if (x >= radius_of(filter)) return 0;
  if (filter == PillowFilter::bilinear) return 1 - x;
  if (filter == PillowFilter::hamming) return sinc(x) * (0.54 + 0.46 * std::cos(std::numbers::pi * x));
  if (filter == PillowFilter::lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);  // Keys' cubic, with a = -0.5.
}

/// Output i is the weighted sum of `count` inputs from `first[i]` on. Shorter sums are filled up with zero weights, so
/// that every loop has the same length.
struct Taps {
  Taps(int inputs, int outputs, PillowFilter filter) : first(outputs) {
    const double step = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(step, 1.0);
    const double radius = radius_of(filter) * stretch;
    count = std::min(static_cast<int>(2 * radius) + 1, inputs);
    weights.reserve(static_cast<size_t>(outputs) * count);
    std::vector<double> exact(count);
    for (int i = 0; i < outputs; ++i) {
      const double centre = (i + 0.5) * step;
      first[i] = std::clamp(cvFloor(centre - radius + 0.5), 0, inputs - count);
      for (int k = 0; k < count; ++k) exact[k] = filter_weight(filter, (first[i] + k - centre + 0.5) * (1 / stretch));
      const double sum = std::accumulate(exact.begin(), exact.end(), 0.0);
      for (const double weight : exact)
        weights.push_back(static_cast<int32_t>(weight / sum * (1 << kWeightBits) + std::copysign(0.5, weight)));
    }
  }

  std::vector<int> first;
  int count;
  std::vector<int32_t> weights;
};

HOOKLINE_ALSO_FOR_AVX2 void to_levels(const int32_t* __restrict sums, uint8_t* __restrict levels, int count) {
  for (int i = 0; i < count; ++i) levels[i] = static_cast<uint8_t>(std::clamp(sums[i] >> kWeightBits, 0, 255));
}

/// One vector holds the channels of a pixel in two rows. Where there are fewer than four, the spare lanes compute the
/// next pixel's, and are overwritten by it.
HOOKLINE_ALSO_FOR_AVX2 void resize_rows(const cv::Mat& from, cv::Mat& to, const Taps& taps) {
  using Lanes = int32_t __attribute__((vector_size(32)));
  constexpr size_t kLanes = 8;
  const size_t channels = from.channels();
  const size_t from_length = from.cols * channels;
  const size_t to_length = to.cols * channels;
  std::vector<int32_t> pairs(2 * from_length + kLanes);
  std::vector<int32_t> sums(2 * to_length + kLanes);
  std::vector<uint8_t> levels(2 * to_length);
  for (int y = 0; y < from.rows; y += 2) {
    const int below = std::min(y + 1, from.rows - 1);
    const uint8_t* __restrict upper = from.ptr(y);
    const uint8_t* __restrict lower = from.ptr(below);
    for (size_t i = 0; i < from_length; ++i) {
      pairs[2 * i] = upper[i];
      pairs[2 * i + 1] = lower[i];
    }
    const int32_t* weight = taps.weights.data();
    const int count = taps.count;
    for (size_t x = 0; x < taps.first.size(); ++x) {
      Lanes sum = Lanes{} + kHalfLevel;
      const int32_t* source = &pairs[2 * channels * taps.first[x]];
      for (int k = 0; k < count; ++k, source += 2 * channels) {
        Lanes pixel;
        std::memcpy(&pixel, source, sizeof pixel);
        sum += pixel * *weight++;
      }
      std::memcpy(&sums[2 * channels * x], &sum, sizeof sum);
    }
    to_levels(sums.data(), levels.data(), static_cast<int>(levels.size()));
    for (const int row : {y, below}) {
      uint8_t* __restrict target = to.ptr(row);
      const uint8_t* __restrict source = levels.data() + (row - y);
      for (size_t i = 0; i < to_length; ++i) target[i] = source[2 * i];
    }
  }
}

HOOKLINE_ALSO_FOR_AVX2 void resize_columns(const cv::Mat& from, cv::Mat& to, const Taps& taps) {
  const int length = from.cols * from.channels();
  std::vector<int32_t> sums(length);
  const int32_t* weights = taps.weights.data();
  for (int y = 0; y < to.rows; ++y) {
    std::ranges::fill(sums, kHalfLevel);
    for (int k = 0; k < taps.count; ++k) {
      const int32_t weight = *weights++;
      const uint8_t* __restrict source = from.ptr(taps.first[y] + k);
      int32_t* __restrict sum = sums.data();
      if (weight == 0) continue;
      for (int i = 0; i < length; ++i) sum[i] += source[i] * weight;
    }
    to_levels(sums.data(), to.ptr(y), length);
  }
}

cv::Mat resize_float_columns(const cv::Mat& image, int height, PillowFilter filter) {
  if (height == image.rows) return image;
  const Taps taps(image.rows, height, filter);
  const int length = image.cols * image.channels();
  cv::Mat result = cv::Mat::zeros(height, image.cols, image.type());
  const int32_t* weights = taps.weights.data();
  for (int y = 0; y < height; ++y) {
    for (int k = 0; k < taps.count; ++k) {
      const float weight = static_cast<float>(*weights++) / (1 << kWeightBits);
      const auto* __restrict source = image.ptr<float>(taps.first[y] + k);
      auto* __restrict sum = result.ptr<float>(y);
      for (int i = 0; i < length; ++i) sum[i] += source[i] * weight;
    }
  }
  return result;
}

cv::Mat pick_nearest(const cv::Mat& image, cv::Size size) {
  const auto centres = [&](int inputs, int outputs) {
    std::vector<int> indices(outputs);
    if (image.depth() != CV_8U) {  // PyTorch goes by a pixel's corner, in fp32.
      const float scale = static_cast<float>(inputs) / static_cast<float>(outputs);
      for (int i = 0; i < outputs; ++i)
        indices[i] = std::min(static_cast<int>(static_cast<float>(i) * scale), inputs - 1);
      return indices;
    }
    // Added up as Pillow does, since a product rounds the other way at some exact boundaries.
    const double step = static_cast<double>(inputs) / outputs;
    double centre = step / 2;
    for (int& index : indices) index = std::min(static_cast<int>(std::exchange(centre, centre + step)), inputs - 1);
    return indices;
  };
  const std::vector<int> rows = centres(image.rows, size.height);
  const std::vector<int> columns = centres(image.cols, size.width);
  cv::Mat result(size, image.type());
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x)
      std::memcpy(result.ptr(y, x), image.ptr(rows[y], columns[x]), image.elemSize());
  }
  return result;
}

}  // namespace pillow

cv::Mat pillow_resize(const cv::Mat& image, cv::Size size, PillowFilter filter) {
  using namespace pillow;
  if (filter == PillowFilter::nearest) return pick_nearest(image, size);
  CV_Assert(image.channels() <= 4);
  if (image.depth() != CV_8U)
    return resize_float_columns(resize_float_columns(image, size.height, filter).t(), size.width, filter).t();
  cv::Mat wide = image;
  if (size.width != image.cols) {
    wide = cv::Mat(image.rows, size.width, image.type());
    resize_rows(image, wide, Taps(image.cols, size.width, filter));
  }
  if (size.height == image.rows) return wide;
  cv::Mat result(size, image.type());
  resize_columns(wide, result, Taps(image.rows, size.height, filter));
  return result;
}

}  // namespace hookline
