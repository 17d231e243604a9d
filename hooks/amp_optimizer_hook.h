#pragma once

#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/loss_scaler.h>
#include <hookline/optim/precision.h>

namespace hookline {

/// OptimizerHook with mixed precision and a loss scaler. docs/precision.md has the options.
class HOOKLINE_API AMPFP16OptimizerHook : public OptimizerHook {
 public:
  explicit AMPFP16OptimizerHook(const Config& config = {});

  void on_register(Runner& runner) override;
  void before_run(Runner& runner) override;
  void before_save_checkpoint(Runner& runner) override;
  void after_load_checkpoint(Runner& runner) override;

 protected:
  UpdateReport step(Runner& runner) override;
  std::optional<double> loss_scale() const override { return scaler_.scale(); }

 private:
  Precision precision_;
  LossScaler scaler_;
};

}  // namespace hookline
