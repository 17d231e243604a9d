#pragma once

#include <hookline/optim/loss_scaler.h>
#include <hookline/optim/precision.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// What an OptimizerHook has with `mixed_precision`: the number formats, and a loss scaler that checkpoints keep.
class MixedPrecision {
 public:
  explicit MixedPrecision(const Config& config);

  const Precision& precision() const { return precision_; }
  double loss_scale() const { return scaler_.scale(); }

  void log_settings() const;
  void after_step(Runner& runner, const UpdateReport& report, const std::string& position);
  void save_into(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  Precision precision_;
  LossScaler scaler_;
};

}  // namespace hookline
