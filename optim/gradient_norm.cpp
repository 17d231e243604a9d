#include <hookline/optim/gradient_norm.h>

#include <cmath>

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>

namespace hookline {
namespace {

double norm_in(c10::ScalarType type, const std::vector<at::Tensor>& gradients, double p) {
  std::vector<at::Tensor> norms;
  for (const at::Tensor& gradient : gradients) {
    if (gradient.numel() == 0) continue;
    const c10::ScalarType wide = c10::promoteTypes(gradient.scalar_type(), type);
    norms.push_back(at::linalg_vector_norm(gradient, p, std::nullopt, false, wide).to(at::kDouble));
  }
  return norms.empty() ? 0 : at::linalg_vector_norm(at::stack(norms), p).item<double>();
}

}  // namespace

double gradient_norm(const std::vector<at::Tensor>& gradients, double p) {
  const double norm = norm_in(at::kFloat, gradients, p);
  // Powers of large but finite floats overflow in fp32, which must not pass for a non-finite gradient.
  return std::isinf(norm) ? norm_in(at::kDouble, gradients, p) : norm;
}

}  // namespace hookline
