#pragma once

#include <filesystem>

#include <hookline/core/state.h>

namespace hookline {

/// What a run has come to. Checkpoints keep it, so that a resumed run's results.json is of the whole run.
class RunRecord {
 public:
  void serialize(State& state) { state("highest", highest_)("lowest", lowest_)("skipped_updates", skipped_updates); }

  void add_scores(const Scalars& scores, int64_t epoch, int64_t iter);
  /// `file` is relative to the checkpoint folder.
  void add_checkpoint(const std::string& file, int64_t iter);
  /// For each score whose name or `save_best` tells which way it improves: its value, epoch, iter and checkpoint.
  Dict best(const std::filesystem::path& checkpoint_dir) const;

  int64_t skipped_updates = 0;

 private:
  Dict highest_;
  Dict lowest_;
};

}  // namespace hookline
