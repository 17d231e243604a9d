#pragma once

#include <functional>

#include <hookline/data/images/jpeg.h>

namespace hookline {

// All of these take and give bytes, in one channel or three. A factor of 1 changes nothing, and 0 leaves a plain
// version of the image: black, its mean grey, its greys, or a blurred copy.

cv::Mat scale_brightness(const cv::Mat& image, double factor);
cv::Mat scale_contrast(const cv::Mat& image, double factor, Channels order);
/// OpenCV rounds the result, and Pillow cuts it off.
cv::Mat scale_saturation(const cv::Mat& image, double factor, Channels order, bool rounds);
cv::Mat scale_sharpness(const cv::Mat& image, double factor);
/// By a fraction of the colour wheel.
cv::Mat turn_hue(const cv::Mat& image, double fraction, Channels order);
/// With as many channels as before.
cv::Mat greys_of(const cv::Mat& image, Channels order);

/// Each channel's darkest level becomes 0, and its brightest 255.
cv::Mat stretch_levels(const cv::Mat& image);
/// Flattens each channel's histogram.
cv::Mat equalize_levels(const cv::Mat& image);
/// Each level becomes what the function gives for it, cut to a byte.
cv::Mat map_levels(const cv::Mat& image, const std::function<double(int)>& function);

}  // namespace hookline
