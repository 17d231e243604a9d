#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

struct zip;

namespace hookline {

/// Reads the entries of a zip file and verifies their checksums, which LibTorch's own reader does not.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& file);

  std::vector<std::string> names() const;
  /// Checked against the size of the file, so it is safe to allocate.
  uint64_t size_of(const std::string& name) const;
  /// `target` has room for `size_of(name)` bytes.
  void read_into(const std::string& name, void* target) const;
  std::string read(const std::string& name) const;
  /// Whether the file has its bytes as they are, uncompressed.
  bool is_stored(const std::string& name) const;
  /// For an entry that was not read here.
  void verify(const std::string& name, const void* bytes) const;

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  bool has_checksums_ = false;
};

}  // namespace hookline
