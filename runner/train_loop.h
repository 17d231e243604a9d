#pragma once

#include <hookline/runner/micro_batches.h>
#include <hookline/runner/val_loop.h>

namespace hookline {

/// The epoch-based and the iteration-based loop.
class TrainLoop {
 public:
  TrainLoop(Runner& runner, RunLength length, PreparedModel& model, ForwardPass& forward, EventBus& bus,
            MicroBatches& micro_batches, ValLoop& val_loop, Recovery& recovery, LoopState& state)
      : runner_(runner),
        length_(length),
        model_(model),
        forward_(forward),
        bus_(bus),
        micro_batches_(micro_batches),
        val_loop_(val_loop),
        recovery_(recovery),
        state_(state),
        progress_(state.progress) {}

  /// Checks the workflow, and fits a resumed position to it.
  void prepare(const std::vector<Phase>& workflow);
  /// From `before_run` until the last checkpoint is on disk. `once_started` follows the first events.
  void run(const std::vector<Phase>& workflow, const std::function<void()>& once_started);

  /// As ValLoop's. The loader may be the one of training.
  void validate(Loader& loader, const ValLoop::Plan& plan);
  /// See Runner.
  void forward_without_grad(const std::function<bool()>& after_each);

  void set_accumulation(const Accumulation& accumulation) { accumulation_ = accumulation; }
  const Accumulation& accumulation() const { return accumulation_; }
  /// `outcome` is one of the deferred reads.
  void record_update(std::function<UpdateReport()> outcome);
  const UpdateReport& last_update();
  /// Of the current batch, in micro-batches if the run has them.
  void compute_losses();

 private:
  bool is_long_enough() const;
  Pass pass_from(int64_t batch) const { return {state_.seed, progress_.epoch, batch, model_.device().is_cuda()}; }
  void train_epoch(Loader& loader);
  void train_one_iter(Loader& loader);
  void train_on(Loader& loader);
  void forward_and_update_masters();
  void validate_phase(const Phase& phase);

  Runner& runner_;
  RunLength length_;
  PreparedModel& model_;
  ForwardPass& forward_;
  EventBus& bus_;
  MicroBatches& micro_batches_;
  ValLoop& val_loop_;
  Recovery& recovery_;
  LoopState& state_;
  Progress& progress_;

  /// The last that gave a batch for training, and the one whose pass is at `inner_iter`, if any.
  Loader* train_loader_ = nullptr;
  Loader* positioned_loader_ = nullptr;
  Accumulation accumulation_;
  UpdateReport last_update_;
  /// In this iteration.
  bool has_update_ = false;
  std::vector<int64_t> versions_before_forward_;
};

}  // namespace hookline
