#pragma once

#include <algorithm>
#include <string>

#include <hookline/data/vision/images/annotations.h>
#include <hookline/data/vision/images/header.h>
#include <hookline/data/vision/images/jpeg.h>
#include <hookline/data/vision/images/levels.h>

namespace hookline {

struct Decoding {
  Channels channels = Channels::bgr;
  bool obeys_exif = true;
  bool to_float = false;
  /// The file's own channels, alpha included. Deeper levels than bytes become floats.
  bool is_unchanged = false;
};

/// An image on its way through a pipeline. One that comes from a file is decoded when its pixels are first needed, and
/// a JPEG that has been cropped by then is decoded only in part.
class Picture {
 public:
  /// `levels` is their range, unless they are bytes.
  Picture(cv::Mat pixels, Levels levels) : pixels_(std::move(pixels)), levels_(levels) {}
  /// Reads only the header. This and the methods that decode throw BrokenImage.
  Picture(std::string file_bytes, int64_t max_pixels, const Decoding& decoding);

  /// Only before anything else is done with it.
  void set_decoding(const Decoding& decoding);

  cv::Size size();
  /// The region lies within the picture. The annotations follow.
  void crop(cv::Rect region);
  /// Bytes or floats. They may be the dataset's own, and must not be changed.
  const cv::Mat& pixels();
  /// Pixels that nothing else refers to.
  cv::Mat& own_pixels();
  void replace(cv::Mat pixels);
  /// A step that moves pixels, other than by `crop`, moves these too.
  Annotations& annotations() { return annotations_; }

  /// What has been added to the right and below, and is no part of the image.
  cv::Size& padding() { return padding_; }

  Levels levels() const;
  void widen_levels(Levels to) { levels_ = std::max(levels_, to); }

 private:
  bool is_encoded() const { return !file_bytes_.empty(); }
  bool is_for_libjpeg() const { return header_.is_jpeg && !decoding_.is_unchanged; }
  bool is_turned() const { return decoding_.obeys_exif && header_.orientation != 1; }
  cv::Mat decode() const;

  cv::Mat pixels_;
  Levels levels_ = Levels::bytes;
  std::string file_bytes_;
  ImageHeader header_;
  Decoding decoding_;
  cv::Rect region_;
  cv::Size padding_;
  Annotations annotations_;
};

}  // namespace hookline
