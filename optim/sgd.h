#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// Stochastic gradient descent with PyTorch's options and formulas.
class HOOKLINE_API Sgd : public Optimizer {
 public:
  explicit Sgd(const Config& config);

  bool can_update_shards() const override { return true; }
  std::optional<kernels::Rule> fused_rule(ParamState& state, const ParamGroup& group) override;

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override;

 private:
  bool allows_fusion_;
};

/// Feeds `direction` into the momentum buffer if the group has momentum, and returns the direction to step in.
at::Tensor with_momentum(const at::Tensor& direction, ParamState& state, const ParamGroup& group);

}  // namespace hookline
