#pragma once

#include <cstdint>
#include <string_view>

#include <hookline/core/error.h>

namespace hookline {

/// A file that cannot be made into pixels, which `skip_broken` skips.
struct BrokenImage : Error {
  using Error::Error;
};

/// What can be known of an image file without decoding it.
struct ImageHeader {
  /// Goes by the content: JPEG, PNG, BMP, TIFF, WebP, GIF or Netpbm. Throws BrokenImage for anything else.
  static ImageHeader read(std::string_view bytes);

  int64_t width = 0;
  int64_t height = 0;
  bool is_jpeg = false;
  /// A JPEG's EXIF orientation, from 1 to 8.
  int orientation = 1;
};

}  // namespace hookline
