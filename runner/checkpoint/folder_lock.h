#pragma once

#include <filesystem>

namespace hookline {

/// Makes a folder, proves that it can be written, and keeps other runs out of it. The lock dies with the process.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_ = -1;
};

}  // namespace hookline
