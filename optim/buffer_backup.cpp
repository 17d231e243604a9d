#include <hookline/optim/buffer_backup.h>

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

namespace hookline {
namespace {

at::Tensor count_non_finite(const at::Tensor& tensor) { return tensor.isfinite().logical_not_().sum(); }

bool is_alike(const at::Tensor& one, const at::Tensor& other) {
  return one.sizes() == other.sizes() && one.scalar_type() == other.scalar_type();
}

}  // namespace

bool is_norm_statistic(std::string_view buffer) {
  return buffer.ends_with("running_mean") || buffer.ends_with("running_var") || buffer.ends_with("num_batches_tracked");
}

void BufferBackup::remember() {
  if (!parameters_.model_writes_buffers()) return;
  for (const auto& [name, buffer] : parameters_.buffers()) {
    if (is_norm_statistic(name)) continue;
    at::Tensor& copy = copies_[name];
    copy = copy.defined() && is_alike(copy, buffer) ? copy.copy_(buffer.detach()) : buffer.detach().clone();
  }
}

void BufferBackup::restore_if_spoilt(const at::Tensor& condition) {
  if (copies_.empty() || (condition.is_cpu() && !condition.item<bool>())) return;
  std::vector<std::pair<at::Tensor, at::Tensor>> pairs;
  at::Tensor is_spoilt = at::zeros_like(condition);
  for (const auto& [name, buffer] : parameters_.buffers()) {
    const at::Tensor* copy = copies_.find(name);
    if (copy == nullptr) continue;
    pairs.emplace_back(buffer, *copy);
    if (buffer.is_floating_point()) is_spoilt = is_spoilt | (count_non_finite(buffer) > count_non_finite(*copy));
  }
  is_spoilt = is_spoilt & condition;
  if (is_spoilt.is_cpu() && !is_spoilt.item<bool>()) return;
  for (const auto& [buffer, copy] : pairs) {
    if (is_alike(buffer, copy)) {
      buffer.variable_data().copy_(at::where(is_spoilt, copy, buffer.variable_data()));
    } else if (is_spoilt.item<bool>()) {
      buffer.set_data(copy.clone());
    }
  }
}

}  // namespace hookline
