#pragma once

#include <hookline/data/loader.h>
#include <hookline/runner/batch_uploader.h>
#include <hookline/runner/deferred_reads.h>
#include <hookline/runner/event_bus.h>
#include <hookline/runner/outputs.h>
#include <hookline/runner/prepared_model.h>

namespace hookline {

/// From a loader's batch to the model's outputs, and those into the log.
class ForwardPass {
 public:
  /// While it lives, other batches may pass. Then the one before is back, with its outputs.
  class Nested {
   public:
    explicit Nested(ForwardPass& pass)
        : pass_(pass), batch_(pass.batch_), outputs_(pass.outputs_), val_log_(pass.val_log_) {}
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested();

   private:
    ForwardPass& pass_;
    Batch batch_;
    Outputs outputs_;
    LogBuffer* val_log_;
  };

  ForwardPass(const Runner& runner, PreparedModel& model, const EventBus& bus, DeferredReads& deferred);

  void fetch_batch(Loader& loader);
  void set_batch(Batch batch);
  // Of the batches that this process has fetched for training.
  double data_seconds() const { return data_seconds_; }
  int64_t training_samples() const { return training_samples_; }

  void compute_losses();
  void compute_predictions();
  /// For micro-batches: the losses of each stay out of the log, and those of all are then given here.
  void set_logs_losses(bool on) { logs_losses_ = on; }
  void set_outputs(Outputs outputs);
  /// As for the losses, but nothing is kept or logged.
  void run_for_side_effects();
  void add_loss(const std::string& name, const at::Tensor& term);
  /// See Runner. The backward pass also goes through the activations' graphs.
  at::Tensor with_graph(const at::Tensor& loss, std::vector<at::Tensor> activations = {});

  /// Within a Nested: values go to this buffer, and not to that of training.
  void validate_into(LogBuffer& log) { val_log_ = &log; }
  void log(std::string_view name, double value, double weight);

  Batch& batch() { return batch_; }
  Outputs& outputs() { return outputs_; }
  DeferredReads& deferred() { return deferred_; }
  LogBuffer& train_log() { return train_log_; }

 private:
  void run_model(const std::function<void()>& forward);
  void take_losses(LossOutputs given);
  void log_losses();
  /// Once it has arrived from the device. With `adds`, it is added to the last value of that name.
  void log_mean(const std::string& name, const at::Tensor& mean, bool adds = false);
  /// What the current batch counts for in averages.
  double log_weight() const;

  const Runner& runner_;
  PreparedModel& model_;
  const EventBus& bus_;
  DeferredReads& deferred_;
  BatchUploader upload_;
  double data_seconds_ = 0;
  int64_t training_samples_ = 0;
  bool logs_losses_ = true;
  Batch batch_;
  Outputs outputs_;
  LogBuffer train_log_;
  LogBuffer* val_log_ = nullptr;
};

}  // namespace hookline
