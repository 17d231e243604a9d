#include <hookline/optim/norm_statistics.h>

#include <algorithm>
#include <map>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/where.h>

#include <hookline/optim/precision.h>

namespace hookline {
namespace {

/// Through aliases that autograd does not watch, since a backward pass may follow.
void put_back(const std::vector<at::Tensor>& values, std::vector<at::Tensor> live) {
  for (at::Tensor& statistic : live) statistic = statistic.variable_data();
  at::_foreach_copy_(live, values);
}

}  // namespace

NormStatistics::Flat::Flat(const std::vector<at::Tensor>& like) {
  std::vector<int64_t> lengths;
  lengths.reserve(like.size());
  for (const at::Tensor& tensor : like) lengths.push_back(tensor.numel());
  all = at::empty({c10::sum_integers(lengths)}, like.front().options());
  views = all.split_with_sizes(lengths);
  for (size_t i = 0; i < like.size(); ++i) views[i] = views[i].view(like[i].sizes());
}

NormStatistics::NormStatistics(const ParameterTable& parameters) : parameters_(parameters) { follow_model(); }

void NormStatistics::follow_model() {
  if (const int64_t now = parameters_.reassignments(); std::exchange(reassignments_, now) == now) return;
  const std::vector<at::Tensor> before = std::exchange(live_, {});
  for (const auto& [name, buffer] : parameters_.buffers()) {
    if (is_norm_statistic(name)) live_.push_back(buffer);
  }
  const auto is_alike = [](const at::Tensor& one, const at::Tensor& other) {
    return one.sizes() == other.sizes() && one.scalar_type() == other.scalar_type();
  };
  if (by_type_.empty() || !std::ranges::equal(before, live_, is_alike)) return by_type_.clear();
  for (OfOneType& group : by_type_) {
    group.live.clear();
    std::ranges::copy_if(live_, std::back_inserter(group.live), [&](const at::Tensor& statistic) {
      return statistic.scalar_type() == group.current.all.scalar_type();
    });
  }
}

void NormStatistics::remember() {
  others_.remember();
  follow_model();
  if (by_type_.empty()) {
    std::map<c10::ScalarType, std::vector<at::Tensor>> sorted;
    for (const at::Tensor& statistic : live_) sorted[statistic.scalar_type()].push_back(statistic);
    for (const auto& [type, live] : sorted) by_type_.push_back({live, Flat(live), Flat(live)});
  }
  for (const auto& [live, remembered, current] : by_type_) at::_foreach_copy_(remembered.views, live);
}

void NormStatistics::restore() {
  others_.restore_if_spoilt(at::scalar_tensor(true, at::kBool));
  follow_model();
  for (const auto& [live, remembered, current] : by_type_) put_back(remembered.views, live);
}

void NormStatistics::restore_if(const at::Tensor& condition) {
  if (condition.is_cpu()) return condition.item<bool>() ? restore() : void();
  others_.restore_if_spoilt(condition);
  follow_model();
  for (auto& [live, remembered, current] : by_type_) {
    at::_foreach_copy_(current.views, live);
    at::where_out(current.all, condition, remembered.all, current.all);
    put_back(current.views, live);
  }
}

at::Tensor NormStatistics::largest() {
  if (!empty()) follow_model();
  at::Tensor largest;
  for (const auto& [live, remembered, current] : by_type_) {
    if (!current.all.is_floating_point() || current.all.numel() == 0) continue;
    at::_foreach_copy_(current.views, live);
    const at::Tensor own = upcast(current.all.abs().max());
    largest = largest.defined() ? largest.maximum(own) : own;
  }
  return largest;
}

}  // namespace hookline
