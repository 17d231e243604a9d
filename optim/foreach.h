#pragma once

// Updates with PyTorch's _foreach_ operators, each of which is one launch on a GPU for all its tensors. On a CPU they
// are loops over the plain operators.

#include <hookline/optim/optimizer.h>

namespace hookline {

using Tensors = std::vector<at::Tensor>;

/// Parameters with the same options and type, and their arguments of `Optimizer::update`.
struct ForeachGroup {
  Tensors buffers(std::string_view name) const;
  /// The 2-norm of each full tensor, in one vector.
  at::Tensor norms(const Tensors& shards) const;

  const ParamGroup& group;
  std::vector<ParamState*> states;
  Tensors weights;
  Tensors grads;
};

/// A CPU is faster with one tensor at a time, which stays in its cache.
bool is_on_gpu(const Optimizer& optimizer);

/// Does what `Optimizer::step` does.
void step_foreach(Optimizer& optimizer, const std::function<void(const ForeachGroup&)>& update);

}  // namespace hookline
