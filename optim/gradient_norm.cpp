#include <hookline/optim/gradient_norm.h>

#include <cmath>
#include <map>

#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>

#include <hookline/parallel/world.h>

namespace hookline {

at::Tensor gradient_norm_in(c10::ScalarType type, const std::vector<const Parameter*>& parameters, double p) {
  std::vector<at::Tensor> norms;
  // One operator takes the gradients of one type. Their norms keep their places, and so the sum its bits.
  std::map<c10::ScalarType, std::pair<std::vector<at::Tensor>, std::vector<size_t>>> by_type;
  for (const Parameter* parameter : parameters) {
    const at::Tensor& gradient = parameter->grad();
    if (!gradient.defined() || parameter->value.numel() == 0) continue;
    if (gradient.numel() == 0) {  // An empty shard.
      norms.push_back(at::scalar_tensor(p < 0 ? INFINITY : 0, gradient.options().dtype(type)));
      continue;
    }
    auto& [gradients, places] = by_type[gradient.scalar_type()];
    gradients.push_back(gradient);
    places.push_back(norms.size());
    norms.emplace_back();
  }
  for (const auto& [own_type, group] : by_type) {
    const auto& [gradients, places] = group;
    const std::vector<at::Tensor> found = at::_foreach_norm(gradients, p, c10::promoteTypes(own_type, type));
    for (size_t i = 0; i < found.size(); ++i) norms[places[i]] = found[i];
  }
  if (norms.empty()) return at::scalar_tensor(0, at::kDouble);
  at::Tensor each = at::stack(norms).to(at::kDouble);
  if (const World* world = parameters.front()->shard_world) {
    each = at::linalg_vector_norm(at::stack(world->all_gather(each)), p, /*dim=*/0);
  }
  return at::linalg_vector_norm(each, p);
}

double gradient_norm(const std::vector<const Parameter*>& parameters, double p) {
  const auto norm = gradient_norm_in(at::kFloat, parameters, p).item<double>();
  // Powers of large but finite floats overflow in fp32, which must not pass for a non-finite gradient.
  return std::isinf(norm) ? gradient_norm_in(at::kDouble, parameters, p).item<double>() : norm;
}

}  // namespace hookline
