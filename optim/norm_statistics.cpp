#include <hookline/optim/norm_statistics.h>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>

namespace hookline {
namespace {

void copy(const std::vector<at::Tensor>& from, std::vector<at::Tensor>& to) {
  // Made on first use, since the precision may change the statistics' type until then.
  for (size_t i = to.size(); i < from.size(); ++i) to.push_back(at::empty_like(from[i]));
  if (!from.empty()) at::_foreach_copy_(to, from);
}

}  // namespace

NormStatistics::NormStatistics(const ParameterTable& parameters) {
  for (const auto& [name, buffer] : parameters.buffers()) {
    if (name.ends_with("running_mean") || name.ends_with("running_var")) live_.push_back(buffer);
    if (name.ends_with("num_batches_tracked")) live_counters_.push_back(buffer);
  }
}

void NormStatistics::remember() {
  copy(live_, remembered_);
  copy(live_counters_, remembered_counters_);
}

void NormStatistics::restore() {
  // Through aliases that autograd does not watch, since a backward pass may follow.
  const auto put_back = [](const std::vector<at::Tensor>& remembered, const std::vector<at::Tensor>& live) {
    for (size_t i = 0; i < remembered.size(); ++i) live[i].variable_data().copy_(remembered[i]);
  };
  put_back(remembered_, live_);
  put_back(remembered_counters_, live_counters_);
}

bool NormStatistics::are_finite() const {
  if (live_.empty()) return true;
  std::vector<at::Tensor> flat;
  flat.reserve(live_.size());
  for (const at::Tensor& statistic : live_) flat.push_back(statistic.flatten());
  return at::cat(flat).isfinite().all().item<bool>();
}

}  // namespace hookline
