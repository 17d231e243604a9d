#include <hookline/data/vision/decode_image.h>

#include <hookline/data/vision/images/picture.h>
#include <hookline/data/vision/picture_tensors.h>
#include <hookline/formats/byte_reader.h>

namespace hookline {
namespace {

Picture encoded_picture(std::string bytes, const DecodeOptions& options) {
  const Channels channels = options.mode == ImageReadMode::gray  ? Channels::grey
                            : options.mode == ImageReadMode::rgb ? Channels::rgb
                                                                 : Channels::bgr;
  return {std::move(bytes), options.max_pixels, {.channels = channels, .obeys_exif = options.apply_exif_orientation}};
}

}  // namespace

at::Tensor decode_image(std::string bytes, const DecodeOptions& options) {
  Picture picture = encoded_picture(std::move(bytes), options);
  ImageForm form;
  return tensor_of(picture, form);
}

at::Tensor read_image(const std::filesystem::path& file, const DecodeOptions& options) {
  Sample sample;
  Random unused(0, 0, 0);
  load_and_transform(file, Pipeline(), sample, unused, options);
  return sample.at("inputs");
}

void load_and_transform(const std::filesystem::path& file, const Pipeline& pipeline, Sample& sample, Random& random,
                        const DecodeOptions& options) try {
  pipeline.apply(sample, encoded_picture(read_bytes(file, INT32_MAX), options), random);
} catch (...) {
  rethrow_with_context(file.string());
}

}  // namespace hookline
