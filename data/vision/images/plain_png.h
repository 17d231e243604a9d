#pragma once

#include <string_view>

#include <opencv2/core.hpp>

namespace hookline {

/// The pixels of a sound PNG of the usual kind: RGB or RGBA in 8 bits, not interlaced, turned or animated. They are in
/// the file's order of channels. For any other file it is empty. This takes a quarter of libpng's time, most of which
/// goes into zlib and into the branches of Paeth's predictor.
cv::Mat decode_plain_png(std::string_view bytes, cv::Size size);

}  // namespace hookline
