#include <hookline/optim/rmsprop.h>

#include <hookline/optim/option_reader.h>

namespace hookline {

RmsProp::RmsProp(const Config& config)
    : Optimizer(OptionReader(config)
                    .number("lr", 1e-2)
                    .number("alpha", 0.99)
                    .number("eps", 1e-8)
                    .number("weight_decay", 0)
                    .number("momentum", 0)
                    .flag("centered")
                    .flag("maximize")
                    .implementation_flags()
                    .done()) {}

void RmsProp::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  const double alpha = group.number("alpha");
  const at::Tensor direction = (group.flag("maximize") ? grad.neg() : grad).add(weight, group.number("weight_decay"));
  at::Tensor variance = state.buffer("square_avg").mul_(alpha).addcmul_(direction, direction, 1 - alpha);
  if (group.flag("centered")) {
    const at::Tensor mean = state.buffer("grad_avg").lerp_(direction, 1 - alpha);
    variance = variance.addcmul(mean, mean, -1);
  }
  at::Tensor step = direction.div_(variance.sqrt().add_(group.number("eps")));
  if (group.number("momentum") > 0) step = state.buffer("momentum_buffer").mul_(group.number("momentum")).add_(step);
  weight.add_(step, -group.lr());
}

}  // namespace hookline
