#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// SGD with a rate for each tensor, in proportion to the norm of its weights over that of its gradient.
/// The rate is applied before the momentum.
class HOOKLINE_API Lars : public Optimizer {
 public:
  explicit Lars(const Config& config);

  bool can_update_shards() const override { return true; }

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override;
};

}  // namespace hookline
