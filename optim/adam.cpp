#include <hookline/optim/adam.h>

#include <cmath>

#include <hookline/optim/option_reader.h>
#include <hookline/optim/precision.h>

namespace hookline {
namespace {

struct Coefficients {
  Coefficients(const ParamState& state, const ParamGroup& group)
      : beta1(group.options.at("betas").list().at(0).real()), beta2(group.options.at("betas").list().at(1).real()) {
    // The moments start at zero, so after t steps they hold only 1 - beta^t of their value.
    const auto step = static_cast<double>(state.steps + 1);
    step_size = group.lr() / (1 - std::pow(beta1, step));
    root_correction = 1 / std::sqrt(1 - std::pow(beta2, step));
    if (group.flag("decoupled_weight_decay")) {
      decoupled_decay = 1 - group.lr() * group.number("weight_decay");
    } else {
      coupled_decay = group.number("weight_decay");
    }
  }

  double beta1;
  double beta2;
  double step_size;
  double root_correction;
  double decoupled_decay = 1;
  double coupled_decay = 0;
};

}  // namespace

Adam::Adam(const Config& config, bool is_adamw)
    : Optimizer(OptionReader(config)
                    .number("lr", 1e-3)
                    .betas()
                    .number("eps", 1e-8)
                    .number("weight_decay", is_adamw ? 1e-2 : 0)
                    .flag("amsgrad")
                    .flag("maximize")
                    .flag("decoupled_weight_decay", is_adamw)
                    .implementation_flags()
                    .done()),
      allows_fusion_(allows_fusion(config)) {}

void Adam::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  const Coefficients c(state, group);
  const at::Tensor direction = as_real((group.flag("maximize") ? grad.neg() : grad).add(weight, c.coupled_decay));
  const at::Tensor mean = as_real(state.buffer("exp_avg")).lerp_(direction, 1 - c.beta1);
  at::Tensor square = as_real(state.buffer("exp_avg_sq")).mul_(c.beta2).addcmul_(direction, direction, 1 - c.beta2);
  if (group.flag("amsgrad")) square = as_real(state.buffer("max_exp_avg_sq")).clamp_min_(square);
  as_real(weight)
      .mul_(c.decoupled_decay)
      .addcdiv_(mean, square.sqrt().mul_(c.root_correction).add_(group.number("eps")), -c.step_size);
}

std::optional<kernels::Rule> Adam::fused_rule(ParamState& state, const ParamGroup& group) {
  if (!allows_fusion_) return std::nullopt;
  const Coefficients c(state, group);
  const bool is_amsgrad = group.flag("amsgrad");
  return kernels::Rule{.method = is_amsgrad ? kernels::Method::amsgrad : kernels::Method::adam,
                       .sign = group.flag("maximize") ? -1.0F : 1.0F,
                       .coupled_decay = static_cast<float>(c.coupled_decay),
                       .step_size = static_cast<float>(c.step_size),
                       .one_minus_beta1 = static_cast<float>(1 - c.beta1),
                       .beta2 = static_cast<float>(c.beta2),
                       .one_minus_beta2 = static_cast<float>(1 - c.beta2),
                       .root_correction = static_cast<float>(c.root_correction),
                       .eps = static_cast<float>(group.number("eps")),
                       .decoupled_decay = static_cast<float>(c.decoupled_decay),
                       .first = state.buffer("exp_avg").data_ptr<float>(),
                       .second = state.buffer("exp_avg_sq").data_ptr<float>(),
                       .largest_second = is_amsgrad ? state.buffer("max_exp_avg_sq").data_ptr<float>() : nullptr};
}

}  // namespace hookline
