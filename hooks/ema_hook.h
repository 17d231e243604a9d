#pragma once

#include <hookline/core/batch.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// Keeps a moving average of the weights. Validation uses it, and it is what a checkpoint's `state_dict` holds.
/// docs/optimizers.md has the rules.
class HOOKLINE_API EmaHook : public Hook {
 public:
  explicit EmaHook(const Config& config = {});

  void on_register(Runner& runner) override { parameters_ = &runner.parameters(); }
  void serialize(State& state) override;
  void before_run(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void before_val_epoch(Runner& runner) override;
  void after_val_epoch(Runner& runner) override;
  void before_save_checkpoint(Runner& runner) override;
  void after_load_checkpoint(Runner& runner) override;

 private:
  enum class Rule : uint8_t { warm_up, ramp, constant, annealing, uniform };
  /// Where a checkpoint keeps the weights that are being trained.
  enum class LivePlace : uint8_t { ema_keys, ema_state_dict, hook_state };

  /// How far this iteration moves the average towards the weights.
  double momentum_at(const Runner& runner) const;
  /// The tensors that are averaged, as the model has them now.
  TensorMap live() const;
  TensorMap copy_of_live() const;
  void put_into_model(const TensorMap& tensors) const;
  /// By every name of the state dict, and fit for a checkpoint.
  TensorMap for_saving(const TensorMap& tensors, const std::vector<std::string>& names) const;

  Rule rule_;
  LivePlace live_place_;
  double momentum_ = 0;
  /// In iterations: `warm_up` or `gamma`.
  double horizon_ = 0;
  int64_t interval_;
  int64_t begin_iter_;
  int64_t begin_epoch_;
  bool averages_buffers_;
  bool evaluates_average_;

  ParameterTable* parameters_ = nullptr;
  TensorMap average_;
  /// During a validation, and between the two steps of a resume.
  TensorMap set_aside_;
  /// The iterations since the average began.
  int64_t steps_ = 0;
};

}  // namespace hookline
