#include <hookline/data/vision/images/png.h>

#include <png.h>

#include <hookline/core/scope_exit.h>
#include <hookline/data/vision/images/header.h>

namespace hookline {

cv::Mat decode_png_samples(std::string_view bytes) {
  // libpng keeps all that it allocates in its struct, so unwinding through it loses nothing.
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp /*png*/, const char* fault) { throw BrokenImage(fault); },
      [](png_structp /*png*/, const char* /*blemish*/) {});
  png_infop info = png_create_info_struct(png);
  const ScopeExit destroy([&] { png_destroy_read_struct(&png, &info, nullptr); });
  png_set_read_fn(png, &bytes, [](png_structp from, png_bytep to, size_t count) {
    auto& left = *static_cast<std::string_view*>(png_get_io_ptr(from));
    if (left.size() < count) throw BrokenImage("it is cut short");
    left.remove_prefix(left.copy(reinterpret_cast<char*>(to), count));
  });
  png_read_info(png, info);
  png_set_packing(png);
  png_set_swap(png);
  png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  cv::Mat image(static_cast<int>(png_get_image_height(png, info)), static_cast<int>(png_get_image_width(png, info)),
                CV_MAKETYPE(png_get_bit_depth(png, info) == 16 ? CV_16U : CV_8U, png_get_channels(png, info)));
  std::vector<png_bytep> rows(image.rows);
  for (int y = 0; y < image.rows; ++y) rows[y] = image.ptr(y);
  png_read_image(png, rows.data());
  return image;
}

std::string encode_png(const cv::Mat& image, const std::vector<cv::Vec3b>& palette) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<uint32_t>(image.cols),
                .height = static_cast<uint32_t>(image.rows),
                .format = palette.empty() ? PNG_FORMAT_RGB : PNG_FORMAT_RGB_COLORMAP,
                .flags = PNG_IMAGE_FLAG_FAST,
                .colormap_entries = static_cast<uint32_t>(palette.size())};
  size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.data, static_cast<int>(image.step),
                                palette.data()) == 0)
    throw Error(std::string("cannot encode a PNG: ") + png.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace hookline
