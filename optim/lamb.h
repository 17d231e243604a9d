#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// Adam with each tensor's step scaled to the norm of its weights, after a clip of the global gradient norm.
class HOOKLINE_API Lamb : public Optimizer {
 public:
  explicit Lamb(const Config& config);

  bool can_update_shards() const override { return true; }
  void step() override;

 protected:
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override;

 private:
  double clip_divisor_ = 1;
};

}  // namespace hookline
