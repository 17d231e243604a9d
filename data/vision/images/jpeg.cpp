#include <hookline/data/vision/images/jpeg.h>

#include <algorithm>
#include <array>
#include <cstdio>

// Its header needs <cstdio> before it.
#include <jpeglib.h>
// And this needs jpeglib.h.
#include <jerror.h>

#include <opencv2/imgproc.hpp>

#include <hookline/core/scope_exit.h>
#include <hookline/data/vision/images/header.h>

namespace hookline {
namespace {

struct JpegFaults : jpeg_error_mgr {
  bool has_run_out = false;
};

/// libjpeg keeps all that it allocates in pools of the decoder's, so unwinding through it loses nothing.
[[noreturn]] void throw_jpeg_fault(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  decoder->err->format_message(decoder, text.data());
  throw BrokenImage(text.data());
}

/// Real datasets are full of files with small blemishes, which pass here as they do upstream.
void note_jpeg_warning(j_common_ptr decoder, int /*level*/) {
  auto& faults = *static_cast<JpegFaults*>(decoder->err);
  faults.has_run_out = faults.has_run_out || faults.msg_code == JWRN_JPEG_EOF;
  if (faults.has_run_out && faults.msg_code == JWRN_HIT_MARKER) throw BrokenImage("it is cut short");
}

/// JPEG files hold the four inks inverted.
cv::Mat from_cmyk(const cv::Mat& inks, Channels channels) {
  cv::Mat image(inks.size(), CV_8UC3);
  std::transform(inks.begin<cv::Vec4b>(), inks.end<cv::Vec4b>(), image.begin<cv::Vec3b>(), [](const cv::Vec4b& ink) {
    const auto light = [&](int index) { return static_cast<uint8_t>(ink[3] - (255 - ink[index]) * ink[3] / 256); };
    return cv::Vec3b(light(0), light(1), light(2));
  });
  if (channels != Channels::rgb)
    cv::cvtColor(image, image, channels == Channels::bgr ? cv::COLOR_RGB2BGR : cv::COLOR_RGB2GRAY);
  return image;
}

}  // namespace

cv::Mat decode_jpeg(std::string_view bytes, cv::Rect region, Channels channels) {
  JpegFaults faults;
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&faults);
  faults.error_exit = throw_jpeg_fault;
  faults.emit_message = note_jpeg_warning;
  jpeg_create_decompress(&decoder);
  const ScopeExit destroy([&] { jpeg_destroy_decompress(&decoder); });
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_read_header(&decoder, TRUE);
  const cv::Rect whole(0, 0, static_cast<int>(decoder.image_width), static_cast<int>(decoder.image_height));
  if ((region & whole) != region) throw BrokenImage("its header gives two sizes");
  const bool has_inks = decoder.num_components == 4;
  decoder.out_color_space = has_inks                     ? JCS_CMYK
                            : channels == Channels::grey ? JCS_GRAYSCALE
                            : channels == Channels::rgb  ? JCS_EXT_RGB
                                                         : JCS_EXT_BGR;
  jpeg_start_decompress(&decoder);

  // Colour is interpolated from the neighbours, so the columns need a margin. A file that does not end as a JPEG does
  // is read whole, so that whether it counts as broken does not depend on the crop.
  constexpr int kMargin = 8;
  const cv::Rect wider(region.x - kMargin, region.y, region.width + 2 * kMargin, region.height);
  const cv::Rect read = bytes.ends_with("\xFF\xD9") ? wider & whole : whole;
  JDIMENSION left = read.x;
  JDIMENSION width = read.width;
  jpeg_crop_scanline(&decoder, &left, &width);
  jpeg_skip_scanlines(&decoder, read.y);
  cv::Mat image(read.height, static_cast<int>(width), CV_8UC(decoder.output_components));
  for (int y = 0; y < image.rows; ++y) {
    JSAMPROW row = image.ptr(y);
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  image = image(region - cv::Point(static_cast<int>(left), read.y));
  return has_inks ? from_cmyk(image, channels) : image;
}

}  // namespace hookline
