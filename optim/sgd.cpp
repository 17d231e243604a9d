#include <hookline/optim/sgd.h>

#include <hookline/optim/option_reader.h>

namespace hookline {

Sgd::Sgd(const Config& config)
    : Optimizer(OptionReader(config)
                    .number("lr", 1e-3)
                    .momentum()
                    .number("weight_decay", 0)
                    .flag("maximize")
                    .implementation_flags()
                    .done()),
      allows_fusion_(allows_fusion(config)) {}

at::Tensor with_momentum(const at::Tensor& direction, ParamState& state, const ParamGroup& group) {
  const double momentum = group.number("momentum");
  if (momentum == 0) return direction;
  const at::Tensor velocity = state.buffer("momentum_buffer");
  if (state.steps == 0) {
    velocity.copy_(direction);
  } else {
    velocity.mul_(momentum).add_(direction, 1 - group.number("dampening"));
  }
  return group.flag("nesterov") ? direction.add(velocity, momentum) : velocity;
}

void Sgd::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  const at::Tensor direction = (group.flag("maximize") ? grad.neg() : grad).add(weight, group.number("weight_decay"));
  weight.add_(with_momentum(direction, state, group), -group.lr());
}

std::optional<kernels::Rule> Sgd::fused_rule(ParamState& state, const ParamGroup& group) {
  if (!allows_fusion_) return std::nullopt;
  kernels::Rule rule{.method = kernels::Method::sgd,
                     .sign = group.flag("maximize") ? -1.0F : 1.0F,
                     .coupled_decay = static_cast<float>(group.number("weight_decay")),
                     .step_size = static_cast<float>(group.lr())};
  if (const double momentum = group.number("momentum"); momentum != 0) {
    rule.method = group.flag("nesterov") ? kernels::Method::nesterov : kernels::Method::momentum;
    rule.beta1 = static_cast<float>(momentum);
    rule.one_minus_beta1 = state.steps == 0 ? 1.0F : static_cast<float>(1 - group.number("dampening"));
    rule.first = state.buffer("momentum_buffer").data_ptr<float>();
  }
  return rule;
}

}  // namespace hookline
