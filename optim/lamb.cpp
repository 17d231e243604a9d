#include <hookline/optim/lamb.h>

#include <algorithm>
#include <cmath>

#include <ATen/ATen.h>

#include <hookline/optim/foreach.h>
#include <hookline/optim/gradient_norm.h>
#include <hookline/optim/option_reader.h>

namespace hookline {
namespace {

void update_lamb(const ForeachGroup& list, double clip_divisor) {
  const ParamGroup& group = list.group;
  const double beta1 = group.options.at("betas").list().at(0).real();
  const double beta2 = group.options.at("betas").list().at(1).real();
  const auto correction = [&](double beta) {
    return group.flag("bias_correction") ? 1 - std::pow(beta, group.number("step")) : 1.0;
  };
  const Tensors mean = list.buffers("exp_avg");
  const Tensors square = list.buffers("exp_avg_sq");
  {
    const Tensors clipped = at::_foreach_div(list.grads, clip_divisor);
    at::_foreach_mul_(mean, beta1);
    at::_foreach_add_(mean, clipped, group.flag("grad_averaging") ? 1 - beta1 : 1);
    at::_foreach_mul_(square, beta2);
    at::_foreach_addcmul_(square, clipped, clipped, 1 - beta2);
  }
  const Tensors spread = at::_foreach_div(square, correction(beta2));
  at::_foreach_sqrt_(spread);
  at::_foreach_add_(spread, group.number("eps"));
  const Tensors direction = at::_foreach_div(mean, correction(beta1));
  at::_foreach_div_(direction, spread);
  at::_foreach_add_(direction, list.weights, group.number("weight_decay"));
  if (group.number("weight_decay") != 0 || group.flag("always_adapt")) {
    const at::Tensor weight_norm = list.norms(list.weights);
    const at::Tensor step_norm = list.norms(direction);
    const at::Tensor trust = at::where(weight_norm.gt(0).logical_and(step_norm.gt(0)), weight_norm.div(step_norm), 1.0);
    at::_foreach_mul_(direction, (group.flag("trust_clip") ? trust.clamp_max(1) : trust).unbind());
  }
  at::_foreach_add_(list.weights, direction, -group.lr());
}

}  // namespace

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
  // A subclass may have its own `update`.
  if (!is_on_gpu(*this) || typeid(*this) != typeid(Lamb)) return Optimizer::step();
  step_foreach(*this, [&](const ForeachGroup& list) { update_lamb(list, clip_divisor_); });
}

void Lamb::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  update_lamb({group, {&state}, {weight}, {grad}}, clip_divisor_);
}

}  // namespace hookline
