#include <hookline/optim/rmsprop.h>

#include <ATen/ATen.h>

#include <hookline/optim/foreach.h>
#include <hookline/optim/option_reader.h>
#include <hookline/optim/precision.h>

namespace hookline {
namespace {

Tensors all_as_real(Tensors tensors) {
  std::ranges::transform(tensors, tensors.begin(), as_real);
  return tensors;
}

void update_rmsprop(const ForeachGroup& list) {
  const ParamGroup& group = list.group;
  const double alpha = group.number("alpha");
  Tensors step = all_as_real(at::_foreach_add(group.flag("maximize") ? at::_foreach_neg(list.grads) : list.grads,
                                              list.weights, group.number("weight_decay")));
  Tensors variance = all_as_real(list.buffers("square_avg"));
  at::_foreach_mul_(variance, alpha);
  at::_foreach_addcmul_(variance, step, step, 1 - alpha);
  if (group.flag("centered")) {
    const Tensors mean = all_as_real(list.buffers("grad_avg"));
    at::_foreach_lerp_(mean, step, 1 - alpha);
    variance = at::_foreach_addcmul(variance, mean, mean, -1);
  }
  const Tensors spread = at::_foreach_sqrt(variance);
  at::_foreach_add_(spread, group.number("eps"));
  at::_foreach_div_(step, spread);
  if (group.number("momentum") > 0) {
    const Tensors velocity = all_as_real(list.buffers("momentum_buffer"));
    at::_foreach_mul_(velocity, group.number("momentum"));
    at::_foreach_add_(velocity, step);
    step = velocity;
  }
  at::_foreach_add_(all_as_real(list.weights), step, -group.lr());
}

}  // namespace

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

void RmsProp::step() {
  // A subclass may have its own `update`.
  is_on_gpu(*this) && typeid(*this) == typeid(RmsProp) ? step_foreach(*this, update_rmsprop) : Optimizer::step();
}

void RmsProp::update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) {
  update_rmsprop({group, {&state}, {weight}, {grad}});
}

}  // namespace hookline
