#include <hookline/optim/gradient_norm.h>

#include <cmath>

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>

#include <hookline/parallel/world.h>

namespace hookline {
namespace {

double norm_in(c10::ScalarType type, const std::vector<const Parameter*>& parameters, double p) {
  std::vector<at::Tensor> norms;
  for (const Parameter* parameter : parameters) {
    const at::Tensor& gradient = parameter->grad();
    if (!gradient.defined() || parameter->value.numel() == 0) continue;
    const c10::ScalarType wide = c10::promoteTypes(gradient.scalar_type(), type);
    const double neutral = p < 0 ? INFINITY : 0;  // For an empty shard.
    norms.push_back(gradient.numel() > 0
                        ? at::linalg_vector_norm(gradient, p, std::nullopt, false, wide).to(at::kDouble)
                        : at::scalar_tensor(neutral, gradient.options().dtype(at::kDouble)));
  }
  if (norms.empty()) return 0;
  at::Tensor each = at::stack(norms);
  if (const World* world = parameters.front()->shard_world) {
    each = at::linalg_vector_norm(at::stack(world->all_gather(each)), p, /*dim=*/0);
  }
  return at::linalg_vector_norm(each, p).item<double>();
}

}  // namespace

double gradient_norm(const std::vector<const Parameter*>& parameters, double p) {
  const double norm = norm_in(at::kFloat, parameters, p);
  // Powers of large but finite floats overflow in fp32, which must not pass for a non-finite gradient.
  return std::isinf(norm) ? norm_in(at::kDouble, parameters, p) : norm;
}

}  // namespace hookline
