#pragma once

#include <hookline/data/vision/images/colour.h>
#include <hookline/data/vision/transforms/image_step.h>

namespace hookline {

// Options that several steps share.

inline constexpr int kLargestSide = 16384;

/// One number for a square, or [height, width].
cv::Size read_size(const Config& config, const char* key);
double read_probability(const Config& config, const char* key, double fallback);
/// [low, high].
std::pair<double, double> read_range(const Config& config, const char* key, std::pair<double, double> fallback);
/// One level for all channels, or one for each.
cv::Scalar read_colour(const Config& config, const char* key, double fallback);
double largest_in(const cv::Scalar& colour);
/// `seg_pad_val`: what a mask gets where the image gets `pad_val`. The default is the usual `ignore_index`.
double read_mask_fill(const Config& config);
/// `center`, as [x, y].
std::optional<cv::Point2d> read_centre(const Config& config);
/// [low, high], or one number for as much either way.
std::pair<double, double> read_interval(const Config& config, const char* key);

/// `channel_order`, for steps that weigh the channels.
Channels read_channel_order(const Config& config);
/// `interpolation`, as one of OpenCV's flags.
int read_interpolation(const Config& config, const char* fallback);

/// `backend`: "cv2", "pillow", which takes only bytes, or "torch", for what torchvision does to a tensor.
Backend read_backend(const Config& config);

using Resizer = std::function<void(Picture&, cv::Size)>;
/// From `interpolation` and `backend`.
Resizer read_resizer(const Config& config);
ImageStep::Traits resizer_traits(const Config& config);

/// `size_divisor`.
int read_divisor(const Config& config, int fallback);
inline cv::Size rounded_up(cv::Size size, int divisor) {
  return {(size.width + divisor - 1) / divisor * divisor, (size.height + divisor - 1) / divisor * divisor};
}

/// As Python's `round` does it: halves go to the even number.
inline int round_to_even(double number) { return cvRound(number); }

}  // namespace hookline
