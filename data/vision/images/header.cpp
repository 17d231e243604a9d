#include <hookline/data/vision/images/header.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>

namespace hookline {
namespace {

using namespace std::string_view_literals;

/// Numbers at given offsets, in one byte order.
struct HeaderFields {
  int64_t at(size_t offset, size_t length) const {
    if (offset + length > bytes.size()) throw BrokenImage("its header is cut short");
    int64_t number = 0;
    for (size_t i = 0; i < length; ++i)
      number = number * 256 + static_cast<uint8_t>(bytes[offset + (order == std::endian::big ? i : length - 1 - i)]);
    return number;
  }

  std::string_view bytes;
  std::endian order = std::endian::little;
};

/// A number in the first directory of a TIFF file, which is also the form of EXIF data. 0 if it is not there.
int64_t tiff_tag(std::string_view bytes, int tag) {
  constexpr int kShort = 3;
  const HeaderFields fields{bytes, bytes.starts_with("MM") ? std::endian::big : std::endian::little};
  const int64_t directory = fields.at(4, 4);
  for (int64_t i = 0, entry = directory + 2; i < fields.at(directory, 2); ++i, entry += 12) {
    if (fields.at(entry, 2) == tag) return fields.at(entry + 8, fields.at(entry + 2, 2) == kShort ? 2 : 4);
  }
  return 0;
}

int exif_orientation(std::string_view exif) {
  try {
    const int64_t orientation = tiff_tag(exif, 0x112);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  } catch (const BrokenImage&) {
    return 1;  // The pixels may well be sound.
  }
}

ImageHeader jpeg_header(std::string_view bytes) {
  const HeaderFields fields{bytes, std::endian::big};
  int orientation = 1;
  for (size_t offset = 2;;) {
    const int64_t marker = fields.at(offset, 2);
    if (marker < 0xFFC0 || marker == 0xFFFF || (marker >= 0xFFD0 && marker <= 0xFFD8)) {
      ++offset;  // Padding, stray bytes, or a marker without a segment.
      continue;
    }
    if (marker <= 0xFFCF && marker != 0xFFC4 && marker != 0xFFC8 && marker != 0xFFCC)
      return {fields.at(offset + 7, 2), fields.at(offset + 5, 2), true, orientation};
    const int64_t length = std::max<int64_t>(fields.at(offset + 2, 2), 2);
    const std::string_view segment = bytes.substr(offset + 4, length - 2);
    if (marker == 0xFFE1 && segment.starts_with("Exif\0\0"sv)) orientation = exif_orientation(segment.substr(6));
    offset += 2 + length;
  }
}

ImageHeader webp_header(const HeaderFields& fields) {
  const int64_t form = fields.at(15, 1);
  if (form == 'X') return {fields.at(24, 3) + 1, fields.at(27, 3) + 1};
  if (form == 'L') return {fields.at(21, 4) % 0x4000 + 1, fields.at(21, 4) / 0x4000 % 0x4000 + 1};
  return {fields.at(26, 2) % 0x4000, fields.at(28, 2) % 0x4000};
}

ImageHeader bmp_header(const HeaderFields& fields) {
  if (fields.at(14, 4) == 12) return {fields.at(18, 2), fields.at(20, 2)};
  // A negative height means that the rows run downwards.
  return {fields.at(18, 4), std::abs(int64_t{static_cast<int32_t>(fields.at(22, 4))})};
}

ImageHeader netpbm_header(std::string_view bytes) {
  size_t offset = 2;
  const auto next_number = [&] {
    while ((offset = bytes.find_first_of("#0123456789", offset)) < bytes.size() && bytes[offset] == '#')
      offset = bytes.find_first_of("\r\n", offset);
    int64_t number = 0;
    for (; offset < bytes.size() && std::isdigit(static_cast<uint8_t>(bytes[offset])) != 0; ++offset)
      number = std::min<int64_t>(number * 10 + bytes[offset] - '0', INT32_MAX);
    return number;
  };
  return {next_number(), next_number()};
}

}  // namespace

ImageHeader ImageHeader::read(std::string_view bytes) {
  const HeaderFields little{bytes};
  const HeaderFields big{bytes, std::endian::big};
  if (bytes.starts_with("\xFF\xD8")) return jpeg_header(bytes);
  if (bytes.starts_with("\x89PNG")) return {big.at(16, 4), big.at(20, 4)};
  if (bytes.starts_with("BM")) return bmp_header(little);
  if (bytes.starts_with("II*") || bytes.starts_with("MM\0*"sv)) return {tiff_tag(bytes, 0x100), tiff_tag(bytes, 0x101)};
  if (bytes.starts_with("RIFF") && bytes.find("WEBP") == 8) return webp_header(little);
  if (bytes.starts_with("GIF8")) return {little.at(6, 2), little.at(8, 2)};
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6') return netpbm_header(bytes);
  throw BrokenImage(bytes.empty() ? "it is empty" : "it is no JPEG, PNG, BMP, TIFF, WebP, GIF or Netpbm image");
}

}  // namespace hookline
