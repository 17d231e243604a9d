#include <hookline/optim/lars.h>

#include <ATen/ops/where.h>

#include <hookline/optim/option_reader.h>
#include <hookline/optim/sgd.h>

namespace hookline {

Lars::Lars(const Config& config)
    : Optimizer(OptionReader(config)
                    .number("lr")
                    .momentum()
                    .number("weight_decay", 0)
                    .number("eta", 1e-3)
                    .number("eps", 1e-8)
                    .flag("lars_exclude")
                    .flag("full_rate_at_zero_norm", true)
                    .done()) {}

void Lars::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  const double decay = group.number("weight_decay");
  const at::Tensor direction = grad.add(weight, decay).mul_(group.lr());
  if (!group.flag("lars_exclude")) {
    const at::Tensor weight_norm = state.parameter->norm(weight);
    const at::Tensor grad_norm = state.parameter->norm(grad);
    const at::Tensor divisor = grad_norm.add(weight_norm, decay).add_(group.number("eps"));
    const at::Tensor has_ratio =
        group.flag("full_rate_at_zero_norm") ? weight_norm.ne(0).logical_and(grad_norm.ne(0)) : divisor.ne(0);
    direction.mul_(at::where(has_ratio, weight_norm.mul(group.number("eta")).div_(divisor), 1.0));
  }
  weight.sub_(with_momentum(direction, state, group));
}

}  // namespace hookline
