#pragma once

#include <hookline/runner/checkpoint/recovery.h>
#include <hookline/runner/forward_pass.h>

namespace hookline {

/// Passes in val mode, in which each sample counts once however many ranks there are.
class ValLoop {
 public:
  struct Plan {
    int64_t first_batch = 0;
    int64_t batches = 0;
    /// Without any, the model's losses are averaged.
    std::vector<std::shared_ptr<Metric>> metrics;
    Fallback epoch_fallback = Fallback::off;
    Fallback iter_fallback = Fallback::off;
    /// As opposed to a val phase of the workflow.
    bool is_evaluation = false;
  };

  ValLoop(Runner& runner, PreparedModel& model, ForwardPass& forward, EventBus& bus, Recovery& recovery,
          LoopState& state)
      : runner_(runner), model_(model), forward_(forward), bus_(bus), recovery_(recovery), state_(state) {}

  /// Leaves its results in the state's metrics. It may be nested in a training event, whose later hooks find what they
  /// would have found without it.
  void run(Loader& loader, const Plan& plan);
  at::Tensor predict(Batch batch);

  /// Null unless it is running.
  const Plan* plan() const { return plan_; }
  int64_t inner_iter() const { return inner_iter_; }

 private:
  Scalars run_batches(Loader& loader, LogBuffer& log);
  /// Returns whether there is anything else in the batch.
  bool remove_padding(int64_t padding);

  Runner& runner_;
  PreparedModel& model_;
  ForwardPass& forward_;
  EventBus& bus_;
  Recovery& recovery_;
  LoopState& state_;
  const Plan* plan_ = nullptr;
  int64_t inner_iter_ = 0;
};

}  // namespace hookline
