// The five operators of SyncBatchNorm, which PyTorch has for CUDA only.

#include <ATen/ATen.h>
#include <torch/library.h>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace hookline::simulated {
namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

Tensor read_statistic(const MaybeTensor& given) {
  const Tensor tensor = given.value_or(Tensor());
  TORCH_CHECK(tensor.defined() && tensor.is_cuda() && tensor.scalar_type() == at::kFloat, "expected fp32 on the GPU");
  return host_alias(tensor);
}

/// In fp32, with the channels last, so that a vector of them broadcasts.
Tensor read_activations(const Tensor& tensor) {
  TORCH_CHECK(tensor.is_cuda() && tensor.numel() > 0, "expected a tensor on the GPU that is not empty");
  return host_alias(tensor).to(at::kFloat).movedim(1, -1);
}

Tensor as_activations(const Tensor& values, const Tensor& like) {
  return device_copy(at::empty_like(host_alias(like)).copy_(values.movedim(-1, 1)));
}

std::tuple<Tensor, Tensor> stats(const Tensor& input, double eps) {
  count_operators();
  const auto [variance, mean] = at::var_mean(read_activations(input).flatten(0, -2), {0}, /*correction=*/0);
  return {device_copy(mean), device_copy((variance + eps).rsqrt())};
}

std::tuple<Tensor, Tensor> gather_stats(const Tensor& /*input*/, const Tensor& means, const Tensor& invstds,
                                        const MaybeTensor& running_mean, const MaybeTensor& running_var,
                                        double momentum, double eps, const Tensor& counts) {
  count_operators();
  const Tensor each = read_statistic(counts).unsqueeze(1);
  // CUDA's kernel goes through the ranks in order, and divides by the count so far.
  const double total = each[0].item<double>() > 0 ? each.sum().item<double>() : NAN;
  const Tensor mean = (each * read_statistic(means)).sum(0) / total;
  const Tensor squares =
      (each * (read_statistic(invstds).pow(-2) - eps + (read_statistic(means) - mean).square())).sum(0);
  read_statistic(running_mean).lerp_(mean, momentum);
  read_statistic(running_var).lerp_(squares / (total - 1), momentum);
  return {device_copy(mean), device_copy((squares / total + eps).rsqrt())};
}

Tensor normalize(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias, const Tensor& mean,
                 const Tensor& invstd, double /*eps*/) {
  count_operators();
  const Tensor normal = (read_activations(input) - read_statistic(mean)) * read_statistic(invstd);
  return as_activations(normal * read_statistic(weight) + read_statistic(bias), input);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> reduce_gradient(const Tensor& incoming, const Tensor& input,
                                                           const Tensor& mean, const Tensor& invstd,
                                                           const MaybeTensor& /*weight*/, bool /*for_input*/,
                                                           bool /*for_weight*/, bool /*for_bias*/) {
  count_operators();
  const Tensor sum = read_activations(incoming).flatten(0, -2).sum(0);
  const Tensor product =
      (read_activations(incoming) * (read_activations(input) - read_statistic(mean))).flatten(0, -2).sum(0);
  return {device_copy(sum), device_copy(product), device_copy(product * read_statistic(invstd)), device_copy(sum)};
}

Tensor input_gradient(const Tensor& incoming, const Tensor& input, const Tensor& mean, const Tensor& invstd,
                      const MaybeTensor& weight, const Tensor& sum, const Tensor& product, const Tensor& counts) {
  count_operators();
  TORCH_CHECK(counts.is_cuda() && counts.scalar_type() == at::kInt && counts.is_contiguous(), "expected int32 counts");
  const auto total = host_alias(counts).sum().item<double>();
  const Tensor scale = read_statistic(invstd);
  const Tensor along_input =
      (read_activations(input) - read_statistic(mean)) * scale.square() * read_statistic(product);
  return as_activations(
      (read_activations(incoming) - (read_statistic(sum) + along_input) / total) * scale * read_statistic(weight),
      input);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("batch_norm_stats", stats);
  library.impl("batch_norm_gather_stats_with_counts", gather_stats);
  library.impl("batch_norm_elemt", normalize);
  library.impl("batch_norm_backward_reduce", reduce_gradient);
  library.impl("batch_norm_backward_elemt", input_gradient);
}

}  // namespace hookline::simulated
