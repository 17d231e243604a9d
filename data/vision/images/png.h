#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <opencv2/core.hpp>

namespace hookline {

inline bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }

/// The numbers that the file stores, in 8 or 16 bits: of a palette's image the indices, which OpenCV would turn into
/// colours. Throws BrokenImage.
cv::Mat decode_png_samples(std::string_view bytes);

/// Of bytes in RGB, or of indices into `palette`.
std::string encode_png(const cv::Mat& image, const std::vector<cv::Vec3b>& palette = {});

}  // namespace hookline
