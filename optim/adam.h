#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// Adam with PyTorch's options and formulas.
class HOOKLINE_API Adam : public Optimizer {
 public:
  explicit Adam(const Config& config, bool is_adamw = false);

  bool can_update_shards() const override { return true; }
  std::optional<kernels::Rule> fused_rule(ParamState& state, const ParamGroup& group) override;

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override;

 private:
  bool allows_fusion_;
};

/// Adam with decoupled weight decay, which stays out of the moments.
class HOOKLINE_API AdamW : public Adam {
 public:
  explicit AdamW(const Config& config) : Adam(config, /*is_adamw=*/true) {}
};

}  // namespace hookline
