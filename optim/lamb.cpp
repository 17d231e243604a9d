#include <hookline/optim/lamb.h>

#include <algorithm>
#include <cmath>

#include <ATen/ops/where.h>

#include <hookline/optim/gradient_norm.h>
#include <hookline/optim/option_reader.h>

namespace hookline {

Lamb::Lamb(const Config& config)
    : Optimizer(OptionReader(config)
                    .number("lr", 1e-3)
                    .flag("bias_correction", true)
                    .betas()
                    .number("eps", 1e-6)
                    .number("weight_decay", 0.01)
                    .flag("grad_averaging", true)
                    .number("max_grad_norm", 1, /*most=*/INFINITY)
                    .flag("trust_clip")
                    .flag("always_adapt")
                    .done()) {
  config.require(defaults().at("max_grad_norm").real() > 0, "max_grad_norm", "must be above 0");
}

void Lamb::step() {
  std::vector<const Parameter*> parameters;
  for (ParamGroup& group : groups()) {
    // Upstream corrects the bias by the group's count of steps, even for a parameter that has missed some.
    group.options.set("step", group.options.contains("step") ? group.options.at("step").integer() + 1 : 1);
    for (const ParamState& state : group.members) {
      state.parameter->accumulate_grad(/*in_fp32=*/true);
      parameters.push_back(state.parameter);
    }
  }
  clip_divisor_ = std::max(1.0, gradient_norm(parameters, 2) / defaults().at("max_grad_norm").real());
  Optimizer::step();
}

void Lamb::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  const double beta1 = group.options.at("betas").list().at(0).real();
  const double beta2 = group.options.at("betas").list().at(1).real();
  const auto correction = [&](double beta) {
    return group.flag("bias_correction") ? 1 - std::pow(beta, group.number("step")) : 1.0;
  };
  const at::Tensor clipped = grad.div(clip_divisor_);
  const at::Tensor mean =
      state.buffer("exp_avg").mul_(beta1).add_(clipped, group.flag("grad_averaging") ? 1 - beta1 : 1);
  const at::Tensor square = state.buffer("exp_avg_sq").mul_(beta2).addcmul_(clipped, clipped, 1 - beta2);
  const at::Tensor spread = square.div(correction(beta2)).sqrt_().add_(group.number("eps"));
  const at::Tensor direction = mean.div(correction(beta1)).div_(spread).add_(weight, group.number("weight_decay"));
  if (group.number("weight_decay") != 0 || group.flag("always_adapt")) {
    const at::Tensor weight_norm = state.parameter->norm(weight);
    const at::Tensor step_norm = state.parameter->norm(direction);
    const at::Tensor trust = at::where(weight_norm.gt(0).logical_and(step_norm.gt(0)), weight_norm.div(step_norm), 1.0);
    direction.mul_(group.flag("trust_clip") ? trust.clamp_max(1) : trust);
  }
  weight.add_(direction, -group.lr());
}

}  // namespace hookline
