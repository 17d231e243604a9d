#pragma once

#include <hookline/runner/checkpoint/run_folders.h>
#include <hookline/runner/checkpoint/run_setup.h>
#include <hookline/runner/checkpoint/writer.h>
#include <hookline/runner/progress.h>

namespace hookline {

/// Stands beside the hooks' ids in what a checkpoint keeps for each rank.
inline constexpr const char* kRunnerId = "Runner";

/// What the checkpoint after a failure says of it.
struct RunFailure {
  /// Null as long as there is none.
  std::exception_ptr error;
  /// Why the checkpoint is not exact.
  std::vector<std::string> inexact;
  /// The hooks that were cut short.
  std::vector<std::string> missed_events;
};

/// Collects requests for checkpoints, and gathers a run's state for the writer.
class CheckpointSaver {
 public:
  CheckpointSaver(const Runner& runner, const World& world, PreparedModel& model, EventBus& bus, RunFolders& folders,
                  const RunSetup& setup, LoopState& state)
      : runner_(runner), model_(model), bus_(bus), folders_(folders), setup_(setup), state_(state), writer_(world) {}

  /// After a resume: the runs that this one descends from, and the time of their last checkpoint.
  void continue_from(Dict ancestry, double saved_at);
  /// Moves other runs' checkpoints out of the way. `sources` also stay in place.
  void begin_run(const std::vector<std::filesystem::path>& sources, const std::optional<ResumedFrom>& resumed);

  void request(CheckpointRequest request);
  const std::vector<CheckpointRequest>& requests() const { return requests_; }
  void drop_requests() { requests_.clear(); }
  /// Hands the requests to a writer, whose ranks all take part.
  void save(CheckpointWriter& writer, RunFailure& failure);

  CheckpointWriter& writer() { return writer_; }
  bool has_unsaved_progress() const { return state_.progress.iter != saved_iter_; }
  /// Null outside `before_save_checkpoint`.
  Checkpoint* open_checkpoint() const { return open_checkpoint_; }

 private:
  Checkpoint gather(int ranks, RunFailure& failure);
  Dict gather_hook_states(RunFailure& failure) const;
  void make_way_for(const CheckpointRequest& request, bool is_exact);

  const Runner& runner_;
  PreparedModel& model_;
  EventBus& bus_;
  RunFolders& folders_;
  const RunSetup& setup_;
  LoopState& state_;

  Dict ancestry_;
  std::vector<CheckpointRequest> requests_;
  Checkpoint* open_checkpoint_ = nullptr;
  int64_t saved_iter_ = 0;
  double saved_at_ = 0;
  CheckpointWriter writer_;
};

}  // namespace hookline
