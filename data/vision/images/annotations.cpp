#include <hookline/data/vision/images/annotations.h>

#include <algorithm>

#include <opencv2/imgproc.hpp>

namespace hookline {
namespace {

/// Each corner becomes corner * scale + shift, within `limit` if there is one.
cv::Mat moved_boxes(const cv::Mat& boxes, cv::Point2d scale, cv::Point2d shift, cv::Size limit = {}) {
  cv::Mat moved = boxes.clone();
  const auto move = [&](float& low, float& high, double factor, double offset, int most) {
    const auto place = [&](double at) {
      return static_cast<float>(limit.empty() ? at * factor + offset
                                              : std::clamp<double>(at * factor + offset, 0, most));
    };
    std::tie(low, high) = factor < 0 ? std::pair(place(high), place(low)) : std::pair(place(low), place(high));
  };
  for (int row = 0; row < moved.rows; ++row) {
    auto* box = moved.ptr<float>(row);
    move(box[0], box[2], scale.x, shift.x, limit.width);
    move(box[1], box[3], scale.y, shift.y, limit.height);
  }
  return moved;
}

cv::Scalar fill_of(FieldRole role, double mask_fill) {
  return cv::Scalar::all(role == FieldRole::mask ? mask_fill : 0);
}

cv::Mat warp_with_border(const cv::Mat& image, const cv::Mat& matrix, int interpolation, int border,
                         const cv::Scalar& fill) {
  cv::Mat result;
  if (matrix.rows == 2) {
    cv::warpAffine(image, result, matrix, image.size(), interpolation, border, fill);
  } else {
    cv::warpPerspective(image, result, matrix, image.size(), interpolation, border, fill);
  }
  return result;
}

}  // namespace

cv::Mat warped(const cv::Mat& image, const cv::Mat& matrix, int interpolation, const cv::Scalar& fill) {
  return warp_with_border(image, matrix, interpolation, cv::BORDER_CONSTANT, fill);
}

cv::Mat warped_as_pillow(const cv::Mat& image, const cv::Mat& matrix, int interpolation, const cv::Scalar& fill) {
  if (interpolation == cv::INTER_NEAREST) return warped(image, matrix, interpolation, fill);
  const cv::Mat is_outside = warped(cv::Mat::zeros(image.size(), CV_8U), matrix, cv::INTER_NEAREST, 1);
  cv::Mat result;
  image.convertTo(result, CV_32F);
  warp_with_border(result, matrix, interpolation, cv::BORDER_REPLICATE, {})
      .convertTo(result, image.depth(), 1, image.depth() == CV_8U ? -0.499 : 0);
  return result.setTo(fill, is_outside);
}

void Annotations::crop(cv::Rect region) {
  for (auto& [role, values] : items_)
    values = role == FieldRole::boxes ? moved_boxes(values, {1, 1}, -region.tl(), region.size()) : values(region);
}

void Annotations::pad(cv::Size before, cv::Size after, int border, double mask_fill) {
  for (auto& [role, values] : items_) {
    cv::Mat padded;
    if (role == FieldRole::boxes) {
      padded = moved_boxes(values, {1, 1}, cv::Point(before));
    } else {
      cv::copyMakeBorder(values, padded, before.height, after.height, before.width, after.width,
                         border + cv::BORDER_ISOLATED, fill_of(role, mask_fill));
    }
    values = padded;
  }
}

void Annotations::resize(cv::Size from, cv::Size to, bool is_exact) {
  const int nearest = is_exact ? cv::INTER_NEAREST_EXACT : cv::INTER_NEAREST;
  for (auto& [role, values] : items_) {
    cv::Mat resized;
    if (role == FieldRole::boxes) {
      resized = moved_boxes(values, {1.0 * to.width / from.width, 1.0 * to.height / from.height}, {});
    } else {
      cv::resize(values, resized, to, 0, 0, role == FieldRole::mask ? nearest : cv::INTER_LINEAR);
    }
    values = resized;
  }
}

void Annotations::flip(cv::Size size, int code) {
  const bool mirrors = code != 0;
  const bool inverts = code <= 0;
  for (auto& [role, values] : items_) {
    cv::Mat flipped;
    if (role == FieldRole::boxes) {
      flipped = moved_boxes(values, cv::Point(mirrors ? -1 : 1, inverts ? -1 : 1),
                            cv::Point(mirrors ? size.width : 0, inverts ? size.height : 0));
    } else {
      cv::flip(values, flipped, code);
    }
    values = flipped;
  }
}

void Annotations::warp(const cv::Mat& matrix, double mask_fill) {
  for (auto& [role, values] : items_) {
    if (role == FieldRole::boxes) throw Error("this step cannot move boxes; leave it out");
    values = warped(values, matrix, role == FieldRole::mask ? cv::INTER_NEAREST : cv::INTER_LINEAR,
                    fill_of(role, mask_fill));
  }
}

}  // namespace hookline
