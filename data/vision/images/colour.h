#pragma once

#include <functional>
#include <vector>

#include <hookline/data/vision/images/jpeg.h>

namespace hookline {

/// Whose arithmetic is followed. Pillow's is on bytes, and torchvision's on floats from 0 to 1.
enum class Backend : uint8_t { cv2, pillow, torch };

// These take and give bytes or floats, in one channel or three. A factor of 1 changes nothing, and 0 leaves a plain
// version of the image: black, its mean grey, its greys, or a blurred copy.

cv::Mat scale_brightness(const cv::Mat& image, double factor, Backend backend);
cv::Mat scale_contrast(const cv::Mat& image, double factor, Channels order, Backend backend);
cv::Mat scale_saturation(const cv::Mat& image, double factor, Channels order, Backend backend);
cv::Mat scale_sharpness(const cv::Mat& image, double factor, Backend backend);
/// By a fraction of the colour wheel.
cv::Mat turn_hue(const cv::Mat& image, double fraction, Channels order, Backend backend);
/// In one channel.
cv::Mat luma_of(const cv::Mat& image, Channels order, Backend backend);
/// The weighted mean of the channels, cut to a byte.
cv::Mat mean_of_channels(const cv::Mat& image, const std::vector<double>& weights);
/// Without the fractions, which OpenCV's conversions would round.
cv::Mat cut_to_bytes(const cv::Mat& floats);

/// Of bytes. Each channel's darkest level becomes 0, and its brightest 255.
cv::Mat stretch_levels(const cv::Mat& image);
/// Of bytes. Flattens each channel's histogram.
cv::Mat equalize_levels(const cv::Mat& image);
/// Inverts the levels from the threshold up.
cv::Mat solarize(const cv::Mat& image, double threshold);
/// Of bytes. Keeps so many of their highest bits.
cv::Mat posterize(const cv::Mat& image, double bits);

/// Each level becomes what the function gives for it. Bytes stay bytes.
cv::Mat map_levels(const cv::Mat& image, const std::function<double(double)>& function);

}  // namespace hookline
