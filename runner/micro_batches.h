#pragma once

#include <hookline/optim/norm_statistics.h>
#include <hookline/runner/forward_pass.h>
#include <hookline/runner/progress.h>

namespace hookline {

/// Takes an iteration's batch through the model in micro-batches, and starts over with smaller ones if memory runs out.
///
/// Each one's backward pass must run before the next one's forward pass, and so before the optimizer hook's turn. The
/// hook therefore gets a loss whose backward pass hands over the gradient that is already there. So accumulation, loss
/// scaling, skipping and the ranks' reduction work as for any other loss, under any hook.
class MicroBatches {
 public:
  MicroBatches(Runner& runner, MicroBatch options, PreparedModel& model, ForwardPass& forward, EventBus& bus,
               Progress& progress)
      : runner_(runner),
        options_(options),
        model_(model),
        forward_(forward),
        bus_(bus),
        progress_(progress),
        statistics_(model.parameters()) {}

  bool is_on() const { return options_.is_auto || options_.size > 0; }
  void set_loss_scale(double scale) { loss_scale_ = scale; }
  /// In place of ForwardPass's. It emits `before_backward` for each micro-batch.
  void compute_losses();

 private:
  /// Empty if some rank has run out of memory.
  std::optional<Outputs> attempt(const Batch& batch, int64_t count);
  Outputs run_passes(const Batch& batch, int64_t count);
  /// Returns the mean of the ranks' weights. Throws if another rank has run out of memory.
  double meet_ranks(double weight, bool is_out_of_memory = false);
  at::Tensor with_gradients(const at::Tensor& loss, std::vector<at::Tensor> gradients);
  void announce(int64_t size, int64_t samples, bool was_out_of_memory);

  Runner& runner_;
  MicroBatch options_;
  PreparedModel& model_;
  ForwardPass& forward_;
  EventBus& bus_;
  Progress& progress_;
  NormStatistics statistics_;
  double loss_scale_ = 1;
  bool is_meeting_ = false;
  bool is_peer_out_of_memory_ = false;
  bool has_announced_ = false;
};

}  // namespace hookline
