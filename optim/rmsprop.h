#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// RMSprop with PyTorch's options and formulas.
class HOOKLINE_API RmsProp : public Optimizer {
 public:
  explicit RmsProp(const Config& config);

  bool can_update_shards() const override { return true; }
  void step() override;

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override;
};

}  // namespace hookline
