#pragma once

#include <vector>

#include <opencv2/core.hpp>

#include <hookline/core/field_role.h>

namespace hookline {

/// By an affine matrix of two rows, or a perspective's of three.
cv::Mat warped(const cv::Mat& image, const cv::Mat& matrix, int interpolation, const cv::Scalar& fill);
/// The same, but the image's edge is not blended with the fill, and bytes are rounded down.
cv::Mat warped_as_pillow(const cv::Mat& image, const cv::Mat& matrix, int interpolation, const cv::Scalar& fill);

/// The masks, boxes and further images that lie on a picture, and move with it. Each move makes new matrices.
class Annotations {
 public:
  struct Item {
    FieldRole role;
    /// Boxes are rows of four floats.
    cv::Mat values;
  };

  std::vector<Item>& items() { return items_; }

  void crop(cv::Rect region);
  void pad(cv::Size before, cv::Size after, int border, double mask_fill);
  /// `is_exact` chooses the nearest neighbour as Pillow does, and not as OpenCV.
  void resize(cv::Size from, cv::Size to, bool is_exact);
  /// `code` is as for cv::flip.
  void flip(cv::Size size, int code);
  /// Throws if there are boxes, which would not stay upright.
  void warp(const cv::Mat& matrix, double mask_fill);

 private:
  std::vector<Item> items_;
};

}  // namespace hookline
