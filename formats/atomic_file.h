#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include <hookline/core/api.h>

namespace hookline {

/// A file that appears under its name whole or not at all: written under a temporary name, synced, then renamed.
class HOOKLINE_API AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path file);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~AtomicFile();

  /// Never throws, so that C code can call it. `commit` reports the first failure.
  void write(const void* bytes, size_t count) noexcept;
  void write(std::string_view bytes) noexcept { write(bytes.data(), bytes.size()); }

  void commit();

 private:
  [[noreturn]] void fail(int error) const;

  std::filesystem::path file_;
  std::filesystem::path temporary_;
  int descriptor_;
  int first_error_ = 0;
};

/// Points `link` at `target` in one step. Returns false if the file system has no symbolic links.
HOOKLINE_API bool replace_symlink(const std::filesystem::path& link, const std::filesystem::path& target);

/// Removes the temporary files that a killed process left in a folder. Call it only while nobody writes there.
HOOKLINE_API void remove_partial_files(const std::filesystem::path& folder);

}  // namespace hookline
