#pragma once

#include <hookline/formats/mapped_weights.h>
#include <hookline/runner/checkpoint/hook_tensors.h>
#include <hookline/runner/checkpoint/saver.h>

namespace hookline {

/// Continues a run from a checkpoint.
class CheckpointResumer {
 public:
  CheckpointResumer(const Runner& runner, const World& world, PreparedModel& model, EventBus& bus,
                    CheckpointSaver& saver, LoopState& state)
      : runner_(runner), world_(world), model_(model), bus_(bus), saver_(saver), state_(state) {}

  /// Rank 0's choice from a folder: the newest checkpoint that can be read, and is exact if any is. Throws if there are
  /// only damaged ones.
  std::optional<std::pair<Checkpoint, std::filesystem::path>> find_newest(const std::filesystem::path& folder) const;
  void resume(Checkpoint loaded, const std::filesystem::path& file);
  /// Gives a hook its saved state, if there is one that no hook has taken yet.
  void restore_hook(const EventBus::NamedHook& hook);
  /// Once the run's first events are over, so that what they draw is not missing from the sequence of random numbers.
  void finish();

  const std::optional<ResumedFrom>& resumed() const { return resumed_; }
  /// Null outside `after_load_checkpoint`.
  Checkpoint* open_checkpoint() const { return open_checkpoint_; }

 private:
  void restore_optimizers(const Checkpoint& loaded, const Value& own);
  void restore_rank(const Value& own);
  void restore_gradients(const Value& own, bool is_same_job);

  const Runner& runner_;
  const World& world_;
  PreparedModel& model_;
  EventBus& bus_;
  CheckpointSaver& saver_;
  LoopState& state_;

  std::optional<ResumedFrom> resumed_;
  Checkpoint* open_checkpoint_ = nullptr;
  Dict unclaimed_states_;
  HookTensors hook_tensors_{model_.parameters(), model_.device()};
  Value random_state_;
  /// Until `finish`, since hooks that come later still read from it.
  std::shared_ptr<const MappedWeights> mapped_;
};

}  // namespace hookline
