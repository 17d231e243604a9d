#pragma once

#include <memory>
#include <string>
#include <vector>

#include <hookline/optim/updater.h>
#include <hookline/runner/hook.h>

namespace hookline {

class GradientAccumulation;
class MixedPrecision;
class NormStatistics;
struct JointBatch;
struct JointLoss;

/// The backward pass and the update: accumulation, ignored and multiplied gradients, clipping, mixed precision, and
/// skipping what is not finite. docs/optimizers.md has the options. A subclass may override any of the protected steps;
/// if it overrides a public method, it should call this class's too. On a GPU, a subclass waits for each loss and
/// update.
class HOOKLINE_API OptimizerHook : public Hook {
 public:
  explicit OptimizerHook(const Config& config = {});
  ~OptimizerHook() override;

  Priority default_priority() const override { return Priority::ABOVE_NORMAL; }
  void on_register(Runner& runner) override;
  void serialize(State& state) override;
  void before_run(Runner& runner) override;
  void before_train_iter(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void after_run(Runner& runner) override;
  void before_save_checkpoint(Runner& runner) override;
  void after_load_checkpoint(Runner& runner) override;
  void on_exception(Runner& runner) override;

  bool has_mixed_precision() const { return mixed_ != nullptr; }
  const Accumulation& accumulation() const { return accumulation_; }
  /// Once it is registered: the parameters that each ignored or multiplied key matches, a line each.
  std::string describe_keys() const;

 protected:
  /// Whether this micro-batch is the last of an update. Schedules with `by_update` expect `accumulation()`'s pace.
  virtual bool should_update(Runner& runner);
  /// Adds the gradient of `factor` times the loss to the accumulated one.
  virtual void backward(Runner& runner, double factor);
  /// After every backward pass: removes the gradients of ignored keys.
  virtual void filter_gradients(Runner& runner);
  /// Unscales, multiplies, checks, clips and steps. It emits `before_optimizer_step`.
  virtual UpdateReport step(Runner& runner);

  /// The factor on the loss, which `step` takes out of the gradients again. With none, a non-finite loss or gradient is
  /// a fault of its batch. With one, it may be an overflow, and is left to the update to find.
  virtual std::optional<double> loss_scale() const;

 private:
  int64_t steps_of_this_update(const Runner& runner) const;
  void match_keys();
  void adopt_optimizers(Runner& runner);
  double evaluate_again(Runner& runner);
  void watch_constant_losses(const Runner& runner, const JointBatch& batch);
  void run_micro_batch(Runner& runner, const JointBatch& batch, bool is_last);
  UpdateRequest request_update(Runner& runner);
  UpdateReport report_of(Runner& runner, const UpdateResult& result, double scale, int64_t samples) const;
  bool can_go_ahead(Runner& runner, bool is_last) const;
  void go_ahead(Runner& runner, const JointBatch& batch, bool is_last);
  UpdateReport conclude(Runner& runner, UpdateReport report, const JointLoss& loss, const std::string& position);
  void end_accumulation();
  void finish_update(Runner& runner, const UpdateReport& report);

  Config config_;
  Accumulation accumulation_;
  std::optional<GradClip> clip_;
  std::vector<std::string> ignore_keys_;
  std::vector<int64_t> ignore_epochs_;
  std::vector<std::string> multiply_keys_;
  std::vector<double> multiply_rates_;
  bool multiplies_each_micro_batch_;
  int64_t max_skipped_updates_;
  bool reports_unused_parameters_;
  std::optional<double> bucket_mb_;
  /// For each optimizer, a piece of the names of the losses that it minimises. Empty for the total loss.
  OrderedMap<std::string> losses_of_;
  std::unique_ptr<MixedPrecision> mixed_;

  ParameterTable* parameters_ = nullptr;
  std::vector<Optimizer*> optimizers_;
  /// By each parameter's index: the first epoch in which it trains, and its multiplier.
  std::vector<int64_t> first_epochs_;
  std::vector<double> multipliers_;
  std::unique_ptr<NormStatistics> statistics_;
  Updater updater_;

  std::unique_ptr<GradientAccumulation> accumulated_;
  /// That, as it was before the iteration, until this hook is done with it.
  std::unique_ptr<GradientAccumulation> before_iteration_;
  int64_t skipped_in_a_row_ = 0;
  int64_t constant_losses_in_a_row_ = 0;
  /// The mean of the ranks' losses for the current batch.
  double joint_loss_ = 0;
};

}  // namespace hookline
