#pragma once

#include <hookline/core/log.h>
#include <hookline/parallel/world.h>
#include <hookline/runner/checkpoint/folder_lock.h>
#include <hookline/runner/checkpoint/previous_files.h>

namespace hookline {

/// The folders that a run has claimed, its log file, and the names that set its files apart from other runs'.
class RunFolders {
 public:
  /// Every rank must call it. Without a work folder, nothing is written.
  RunFolders(std::filesystem::path work_dir, const World& world);

  void set_checkpoint_dir(const std::filesystem::path& folder);

  const std::filesystem::path& checkpoint_dir() const { return checkpoint_dir_; }
  const std::string& timestamp() const { return timestamp_; }
  const std::string& run_id() const { return run_id_; }
  PreviousFiles& previous_files() { return *previous_files_; }

 private:
  std::filesystem::path work_dir_;
  bool is_writer_;
  std::filesystem::path checkpoint_dir_;
  std::string timestamp_ = format_now("%Y%m%d_%H%M%S");
  std::string run_id_;
  std::vector<std::unique_ptr<FolderLock>> locks_;
  std::unique_ptr<LogFile> log_file_;
  std::unique_ptr<PreviousFiles> previous_files_;
};

}  // namespace hookline
