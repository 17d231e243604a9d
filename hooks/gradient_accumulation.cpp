#include <hookline/hooks/gradient_accumulation.h>

#include <cmath>

#include <ATen/ATen.h>

#include <hookline/runner/outputs.h>

namespace hookline {
namespace {

constexpr double kNoWeight = -1;

/// A row for each rank.
at::Tensor gather_on_device(const World& world, const at::Tensor& row) {
  if (!world.is_launched()) return row.unsqueeze(0);
  const at::Tensor rows = at::constant_pad_nd(row.unsqueeze(0), {0, 0, world.rank(), world.size() - world.rank() - 1});
  world.all_reduce(rows);
  return rows;
}

/// Of which parameters are frozen, in few enough bits for a double.
double digest_of_frozen(ParameterTable& parameters) {
  size_t digest = 0;
  for (const Parameter& parameter : parameters) {
    if (!parameter.value.requires_grad()) digest = c10::hash_combine(digest, parameter.index + 1);
  }
  return static_cast<double>(digest % (size_t{1} << 52U));
}

/// The ranks' reductions would differ in size, for which Gloo aborts the process and NCCL hangs.
[[noreturn]] void refuse_different_frozen(Runner& runner) {
  std::vector<double> own;
  for (const Parameter& parameter : runner.parameters()) own.push_back(parameter.value.requires_grad() ? 1 : 0);
  const std::vector<std::vector<double>> ranks = runner.world().all_gather(own);
  std::vector<std::string> names;
  for (const Parameter& parameter : runner.parameters()) {
    const size_t i = parameter.index;
    if (std::ranges::any_of(ranks, [&](const auto& other) { return other[i] != own[i]; }))
      names.push_back(parameter.name);
  }
  throw Error(
      concat("some ranks have frozen ", join(names, ", ", 4),
             ", and others have not; change requires_grad on all ranks alike, by a value that they have reduced"));
}

}  // namespace

JointBatch JointBatch::of(Runner& runner, const at::Tensor& largest_statistic) {
  const Outputs& outputs = runner.outputs();
  const double own_weight = outputs.weight.defined() ? outputs.weight.item<double>() : kNoWeight;
  JointBatch batch{.own_weight = std::max(own_weight, 0.0) * runner.world_size()};
  std::vector own{outputs.has_graph ? 1.0 : 0.0, own_weight};
  if (runner.device().is_cpu())
    own.insert(own.end(), {runner.loss(), largest_statistic.defined() ? largest_statistic.item<double>() : 0});
  own.push_back(runner.world_size() > 1 ? digest_of_frozen(runner.parameters()) : 0);
  batch.reports = runner.world().all_gather(own);
  for (const std::vector<double>& report : batch.reports) {
    if (report.back() != own.back()) refuse_different_frozen(runner);
    const auto [has_graph, weight] = std::pair(report[0] != 0, report[1]);
    batch.has_graph = batch.has_graph || has_graph;
    batch.has_unweighted = batch.has_unweighted || (has_graph && weight == kNoWeight);
    if (weight != kNoWeight) batch.total_weight = batch.total_weight.value_or(0) + weight;
  }
  if (runner.device().is_cpu()) return batch;
  const at::Tensor loss = upload(outputs.loss.detach(), runner.device()).squeeze();
  const at::Tensor row = at::stack({loss, largest_statistic.defined() ? largest_statistic : at::zeros_like(loss)});
  const at::Tensor rows = gather_on_device(runner.world(), row.to(at::kDouble));
  batch.are_finite = rows.abs().amax(0).lt(INFINITY);
  batch.from_device.emplace(rows);
  return batch;
}

JointLoss JointBatch::read() const {
  JointLoss joint;
  double weighted_sum = 0;
  for (size_t rank = reports.size(); rank-- > 0;) {
    const double* row = from_device ? from_device->get().const_data_ptr<double>() + 2 * rank : &reports[rank][2];
    const double loss = row[0];
    joint.mean += loss / static_cast<double>(reports.size());
    if (!std::isfinite(loss)) joint.bad_loss = concat(loss, reports.size() > 1 ? concat(" on rank ", rank) : "");
    joint.has_finite_statistics = joint.has_finite_statistics && std::isfinite(row[1]);
    if (const double weight = reports[rank][1]; weight != kNoWeight) weighted_sum += loss * weight;
  }
  if (const double weight = total_weight.value_or(0); weight > 0) joint.mean = weighted_sum / weight;
  return joint;
}

double GradientAccumulation::add(const JointBatch& batch, double loss_scale, int64_t steps,
                                 ParameterTable& parameters) {
  if (batch.total_weight) total_weight_ = total_weight_.value_or(0) + *batch.total_weight;
  has_unweighted_ = has_unweighted_ || batch.has_unweighted;
  if (total_weight_ && has_unweighted_)
    throw Error(
        "some of an update's losses have a weight, and some have none; have the model give one for every batch");
  const double total = total_weight_.value_or(static_cast<double>(steps));
  const double factor = total > 0 ? loss_scale / total : loss_scale;
  // So too after a resume with another loss scale or interval.
  for (const Parameter& parameter : parameters) {
    if (micro_batches_ > 1 && factor != factor_ && parameter.grad().defined()) parameter.grad().mul_(factor / factor_);
  }
  factor_ = factor;
  return total_weight_ ? factor * batch.own_weight : factor;
}

void GradientAccumulation::serialize(State& state) {
  state("window_iters", micro_batches_)("window_factor", factor_);  // As format 1 calls them.
  state("total_weight", total_weight_)("has_unweighted", has_unweighted_);
}

}  // namespace hookline
