#pragma once

#include <optional>
#include <string>

#include <hookline/core/state.h>
#include <hookline/runner/run_record.h>
#include <hookline/runner/runner.h>

namespace hookline {

/// All that the loops need in order to continue.
struct Progress {
  void serialize(State& state) {
    state("epoch", epoch)("iter", iter)("inner_iter", inner_iter)("epoch_length", epoch_length)("updates", updates);
    state("is_in_epoch", is_in_epoch)("phase", phase)("phase_steps", phase_steps)("val_batches", val_batches);
    state("micro_batch", micro_batch);
  }

  void finish_epoch() {
    ++epoch;
    inner_iter = 0;
    is_in_epoch = false;
  }

  /// Adapts a resumed position to the loader and loop of this run.
  void fit(int64_t length, bool by_epoch, size_t phases);

  int64_t epoch = 0;
  int64_t iter = 0;
  int64_t inner_iter = 0;
  /// 0 if only `iter` is known, and -1 if only `epoch` is, as in another trainer's checkpoint.
  int64_t epoch_length = 0;
  /// Empty before the run, unless a checkpoint has counted them.
  std::optional<int64_t> updates;
  /// `before_train_epoch` has been emitted, and `after_train_epoch` has not.
  bool is_in_epoch = false;
  /// The workflow's current phase, and the epochs or iterations of it that are done.
  int64_t phase = 0;
  int64_t phase_steps = 0;
  /// The batches that val phases have read, since those of the iteration-based loop go on where the last one ended.
  int64_t val_batches = 0;
  /// The size that `micro_batch: "auto"` has come down to.
  std::optional<int64_t> micro_batch;
};

/// What the loops advance, and checkpoints save and restore.
struct LoopState {
  uint64_t seed = 0;
  Progress progress;
  bool is_in_train_iter = false;
  /// Of the last validation.
  Scalars metrics;
  std::optional<std::string> stop_reason;
  RunRecord record;
  // Of this process.
  double evaluation_seconds = 0;
  double checkpoint_seconds = 0;
};

}  // namespace hookline
