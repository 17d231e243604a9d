#pragma once

#include <opencv2/core/mat.hpp>

namespace hookline {

enum class PillowFilter : uint8_t { nearest, box, bilinear, hamming, bicubic, lanczos };

/// The bytes that Pillow gives. Unlike OpenCV it widens its filters as it shrinks, so that nothing aliases.
/// Floats are resized as torchvision resizes a tensor: with the same filters, and no rounding or clamping.
cv::Mat pillow_resize(const cv::Mat& image, cv::Size size, PillowFilter filter);

}  // namespace hookline
