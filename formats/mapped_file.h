#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <sys/stat.h>

namespace hookline {

/// A file mapped for reading. Where it is cut short meanwhile, reading gives zeros instead of ending the process with
/// SIGBUS, so ask `is_intact` after each read. Its errors do not name the file.
class MappedFile {
 public:
  /// A write to a writable one changes this process's copy alone.
  explicit MappedFile(const std::filesystem::path& file, bool is_writable = false);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  char* data() const { return data_; }
  uint64_t size() const { return opened_.st_size; }
  /// False once it has been written to. A file that is deleted, or replaced by a rename, stays intact.
  bool is_intact() const;

  /// For the handler of SIGBUS. Returns whether the address is in this file, and can now be read.
  bool recover(char* address);

 private:
  int descriptor_;
  int protection_;
  struct stat opened_ = {};
  char* data_ = nullptr;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace hookline
