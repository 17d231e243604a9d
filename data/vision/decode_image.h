#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <hookline/data/pipeline.h>

namespace hookline {

enum class ImageReadMode : uint8_t { bgr, rgb, gray };

struct DecodeOptions {
  ImageReadMode mode = ImageReadMode::bgr;
  bool apply_exif_orientation = true;
  /// A larger image is refused before it is decoded.
  int64_t max_pixels = 200'000'000;
};

/// The decoder of the built-in datasets. It gives bytes: height x width x 3, or height x width for gray.
HOOKLINE_API at::Tensor decode_image(std::string bytes, const DecodeOptions& options = {});
HOOKLINE_API at::Tensor read_image(const std::filesystem::path& file, const DecodeOptions& options = {});

/// Makes the file the sample's "inputs", and applies the pipeline. It is quicker than `read_image` before
/// `Pipeline::apply`, since a JPEG that is cropped is decoded only in part, and it allows LoadImageFromFile.
HOOKLINE_API void load_and_transform(const std::filesystem::path& file, const Pipeline& pipeline, Sample& sample,
                                     Random& random, const DecodeOptions& options = {});

}  // namespace hookline
