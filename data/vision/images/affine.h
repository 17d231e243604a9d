#pragma once

#include <cmath>

#include <opencv2/core.hpp>

namespace hookline {

/// In coordinates in which the first pixel's centre is at 0.
inline cv::Point2d centre_of(cv::Size size) { return {(size.width - 1) / 2.0, (size.height - 1) / 2.0}; }

/// A shear along x, one along y, a clockwise rotation, a scaling and a shift, in that order.
struct Affine {
  /// The two rows that take a point to its new place.
  cv::Mat around(cv::Point2d centre) const {
    const double cos = scale * std::cos(degrees * CV_PI / 180);
    const double sin = scale * std::sin(degrees * CV_PI / 180);
    const cv::Matx22d linear =
        cv::Matx22d(cos, -sin, sin, cos) * cv::Matx22d(1, 0, -slopes.y, 1) * cv::Matx22d(1, -slopes.x, 0, 1);
    const cv::Point2d offset = centre + shift - linear * centre;
    return cv::Mat(cv::Matx23d(linear(0, 0), linear(0, 1), offset.x, linear(1, 0), linear(1, 1), offset.y));
  }

  cv::Point2d slopes = {};
  double degrees = 0;
  double scale = 1;
  cv::Point2d shift = {};
};

}  // namespace hookline
