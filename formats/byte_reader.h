#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <istream>
#include <memory>
#include <string>

namespace hookline {

static_assert(std::endian::native == std::endian::little, "the file formats are read and written as little-endian");

/// No deflated data unpacks to more times its size, so a header that claims more is damaged.
constexpr uint64_t kBestDeflateRatio = 1032;

/// Reads a file or a buffer front to back, and checks every size against what is left before it allocates.
/// Its errors do not name the file: the format's entry point does.
class ByteReader {
 public:
  static ByteReader of_file(const std::filesystem::path& file);
  static ByteReader of_bytes(std::string bytes);

  uint64_t size() const { return size_; }
  uint64_t position() const { return position_; }
  uint64_t remaining() const { return size_ - position_; }

  void require(uint64_t count) const;
  void seek(uint64_t position);
  void read_into(void* target, uint64_t count);
  std::string read(uint64_t count);
  /// Up to the next line feed, which is consumed and not returned.
  std::string read_line();

  template <class Number>
  Number read_number() {
    Number number{};
    read_into(&number, sizeof number);
    return number;
  }

 private:
  ByteReader(std::unique_ptr<std::istream> stream, uint64_t size) : stream_(std::move(stream)), size_(size) {}

  std::unique_ptr<std::istream> stream_;
  uint64_t size_;
  uint64_t position_ = 0;
};

/// The whole of a file. Its errors do not name it either.
std::string read_bytes(const std::filesystem::path& file, uint64_t limit);

}  // namespace hookline
