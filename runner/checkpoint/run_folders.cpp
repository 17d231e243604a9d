#include <hookline/runner/checkpoint/run_folders.h>

#include <hookline/runner/checkpoint/ancestry.h>

namespace hookline {

RunFolders::RunFolders(std::filesystem::path work_dir, const World& world)
    : work_dir_(std::move(work_dir)), is_writer_(world.rank() == 0) {
  if (!work_dir_.empty()) set_checkpoint_dir(work_dir_);
  if (!work_dir_.empty() && is_writer_) {
    // Another run may have started in the same second.
    const std::string second = timestamp_;
    for (int count = 2; std::filesystem::exists(work_dir_ / (timestamp_ + ".log")); ++count)
      timestamp_ = concat(second, '_', count);
    log_file_ = std::make_unique<LogFile>(work_dir_ / (timestamp_ + ".log"));
  }
  timestamp_ = world.broadcast(timestamp_);
  run_id_ = world.broadcast(make_run_id(timestamp_));
  previous_files_ = std::make_unique<PreviousFiles>(timestamp_);
}

void RunFolders::set_checkpoint_dir(const std::filesystem::path& folder) {
  std::error_code ignored;
  const bool is_claimed = !locks_.empty() && (std::filesystem::equivalent(folder, work_dir_, ignored) ||
                                              std::filesystem::equivalent(folder, checkpoint_dir_, ignored));
  if (!is_claimed && is_writer_) locks_.push_back(std::make_unique<FolderLock>(folder));
  checkpoint_dir_ = folder;
}

}  // namespace hookline
