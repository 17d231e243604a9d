#include <hookline/data/vision/images/plain_png.h>

#include <cstring>
#include <libdeflate.h>
#include <memory>

#include <boost/endian/conversion.hpp>

#include <hookline/data/vision/images/png.h>

namespace hookline {
namespace {

/// A pixel's channels, of which the fourth may be the next pixel's first.
using WidePixel = int16_t __attribute__((vector_size(8)));
using BytePixel = uint8_t __attribute__((vector_size(4)));

WidePixel load_pixel(const uint8_t* from) {
  BytePixel bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return __builtin_convertvector(bytes, WidePixel);
}

/// Of the pixels to the left, above, and between those, the nearest to a + b - c.
WidePixel paeth(WidePixel a, WidePixel b, WidePixel c) {
  const auto magnitude = [](WidePixel x) { return x > -x ? x : -x; };
  const WidePixel from_a = magnitude(b - c);
  const WidePixel from_b = magnitude(a - c);
  const WidePixel from_c = magnitude(a - c + (b - c));
  return from_a > (from_b < from_c ? from_b : from_c) ? (from_b > from_c ? c : b) : a;
}

/// `row` starts with its filter's number. Returns whether that is known. Each row is read or written a byte too far.
bool unfilter_row(const uint8_t* row, const uint8_t* above, uint8_t* to, size_t length, size_t channels) {
  const auto add = [=](auto predict) {
    WidePixel left{};
    WidePixel corner{};
    for (size_t at = 0; at < length; at += channels) {
      const WidePixel up = load_pixel(above + at);
      left = (load_pixel(row + 1 + at) + predict(left, up, corner)) & 0xFF;
      corner = up;
      const BytePixel bytes = __builtin_convertvector(left, BytePixel);
      std::memcpy(to + at, &bytes, sizeof bytes);
    }
    return true;
  };
  switch (*row) {
    case 0:
      return add([](WidePixel /*a*/, WidePixel /*b*/, WidePixel /*c*/) { return WidePixel{}; });
    case 1:
      return add([](WidePixel a, WidePixel /*b*/, WidePixel /*c*/) { return a; });
    case 2:
      return add([](WidePixel /*a*/, WidePixel b, WidePixel /*c*/) { return b; });
    case 3:
      return add([](WidePixel a, WidePixel b, WidePixel /*c*/) { return (a + b) >> 1; });
    case 4:
      return add([](WidePixel a, WidePixel b, WidePixel c) { return paeth(a, b, c); });
    default:
      return false;
  }
}

/// The contents of the IDAT chunks, or nothing if a chunk is damaged or changes what the pixels mean.
std::string packed_rows(std::string_view chunks) {
  constexpr size_t kFrame = 12;  // A chunk's length, name and checksum.
  const auto number_at = [&](size_t at) {
    return boost::endian::load_big_u32(reinterpret_cast<const uint8_t*>(chunks.data() + at));
  };
  std::string packed;
  packed.reserve(chunks.size());
  while (chunks.size() >= kFrame && number_at(0) <= chunks.size() - kFrame) {
    const size_t length = number_at(0);
    const std::string_view name = chunks.substr(4, 4);
    if (libdeflate_crc32(0, chunks.data() + 4, length + 4) != number_at(length + 8) || name == "eXIf" || name == "acTL")
      break;
    if (name == "IEND") return packed;
    if (name == "IDAT") packed += chunks.substr(8, length);
    chunks.remove_prefix(length + kFrame);
  }
  return {};
}

}  // namespace

cv::Mat decode_plain_png(std::string_view bytes, cv::Size size) {
  using std::string_view_literals::operator""sv;
  constexpr size_t kFormatAt =
      24;  // The depth, the kind of colour, the compression, the filtering and the interlacing.
  const std::string_view format = is_png(bytes) && bytes.size() > kFormatAt ? bytes.substr(kFormatAt, 5) : "";
  const int channels = format == "\x08\x02\0\0\0"sv ? 3 : format == "\x08\x06\0\0\0"sv ? 4 : 0;
  const std::string packed = channels > 0 ? packed_rows(bytes.substr(8)) : "";
  constexpr int kLongestSide = 1'000'000;  // As libpng has it.
  if (packed.empty() || std::max(size.width, size.height) > kLongestSide) return {};

  const int length = size.width * channels;
  const cv::Mat rows(size.height + 1, length + 1, CV_8U);
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater || libdeflate_zlib_decompress(inflater.get(), packed.data(), packed.size(), rows.data,
                                              rows.step * size.height, nullptr) != LIBDEFLATE_SUCCESS)
    return {};
  // It has a row of zeros above, and a spare column.
  cv::Mat image(size.height + 1, size.width + 1, CV_8UC(channels));
  image.row(0).setTo(0);
  for (int y = 0; y < size.height; ++y) {
    if (!unfilter_row(rows.ptr(y), image.ptr(y), image.ptr(y + 1), length, channels)) return {};
  }
  return image({{0, 1}, size});
}

}  // namespace hookline
