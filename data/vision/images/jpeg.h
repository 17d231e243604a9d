#pragma once

#include <string_view>

#include <opencv2/core/mat.hpp>

namespace hookline {

enum class Channels : uint8_t { bgr, rgb, grey };

/// Decodes only the rows and columns that `region` needs, to the pixels that OpenCV's whole image has there.
/// Throws BrokenImage.
cv::Mat decode_jpeg(std::string_view bytes, cv::Rect region, Channels channels);

}  // namespace hookline
