#include <hookline/optim/foreach.h>

#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/stack.h>

#include <hookline/optim/precision.h>
#include <hookline/parallel/world.h>

namespace hookline {

Tensors ForeachGroup::buffers(std::string_view name) const {
  Tensors found;
  found.reserve(states.size());
  for (ParamState* state : states) found.push_back(state->buffer(name));
  return found;
}

at::Tensor ForeachGroup::norms(const Tensors& shards) const {
  at::Tensor own = at::stack(at::_foreach_norm(shards));
  const World* world = states.front()->parameter->shard_world;
  if (world == nullptr) return own;
  const at::Tensor squares = own.to(at::kDouble).square();
  world->all_reduce(squares);
  return squares.sqrt().to(own.scalar_type());
}

bool is_on_gpu(const Optimizer& optimizer) {
  return std::ranges::all_of(optimizer.groups(), [](const ParamGroup& group) {
    return group.members.empty() || !group.members.front().parameter->weight().is_cpu();
  });
}

void step_foreach(Optimizer& optimizer, const std::function<void(const ForeachGroup&)>& update) {
  const c10::NoGradGuard no_grad;
  // Upstream's paramwise options give each parameter a group of its own, and most of those are alike.
  std::vector<ForeachGroup> lists;
  for (ParamGroup& group : optimizer.groups()) {
    for (ParamState& state : group.members) {
      Parameter& parameter = *state.parameter;
      parameter.accumulate_grad(/*in_fp32=*/true);
      if (!parameter.grad().defined()) continue;
      const auto alike = std::ranges::find_if(lists, [&](const ForeachGroup& list) {
        return list.weights.front().scalar_type() == parameter.wide_type() &&
               (&list.group == &group || std::ranges::equal(list.group.options, group.options));
      });
      ForeachGroup& list = alike != lists.end() ? *alike : lists.emplace_back(ForeachGroup{group});
      list.states.push_back(&state);
      list.weights.push_back(upcast(parameter.weight()));
      list.grads.push_back(parameter.grad());
    }
  }
  for (const ForeachGroup& list : lists) {
    update(list);
    for (size_t i = 0; i < list.states.size(); ++i) {
      const Parameter& parameter = *list.states[i]->parameter;
      list.weights[i].is_same(parameter.weight()) ? parameter.copy_master_to_model()
                                                  : parameter.set_weight(list.weights[i]);
      ++list.states[i]->steps;
    }
  }
}

}  // namespace hookline
