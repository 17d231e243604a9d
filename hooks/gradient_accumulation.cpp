#include <hookline/hooks/gradient_accumulation.h>

#include <cmath>

#include <hookline/runner/outputs.h>

namespace hookline {

JointBatch JointBatch::of(Runner& runner, bool has_finite_statistics) {
  const Outputs& outputs = runner.outputs();
  constexpr double kNoWeight = -1;
  const double own_weight = outputs.weight.defined() ? outputs.weight.item<double>() : kNoWeight;
  const auto reports = runner.world().all_gather(
      std::vector{runner.loss(), has_finite_statistics ? 1.0 : 0.0, outputs.has_graph ? 1.0 : 0.0, own_weight});
  const auto ranks = static_cast<double>(reports.size());
  JointBatch batch{.own_weight = std::max(own_weight, 0.0) * ranks};
  double weighted_loss = 0;
  for (size_t rank = reports.size(); rank-- > 0;) {
    const std::vector<double>& report = reports[rank];
    const auto [loss, is_finite, has_graph, weight] = std::tuple(report[0], report[1] != 0, report[2] != 0, report[3]);
    batch.mean_loss += loss / ranks;
    if (!std::isfinite(loss)) batch.bad_loss = concat(loss, reports.size() > 1 ? concat(" on rank ", rank) : "");
    batch.has_finite_statistics = batch.has_finite_statistics && is_finite;
    batch.has_graph = batch.has_graph || has_graph;
    batch.has_unweighted = batch.has_unweighted || (has_graph && weight == kNoWeight);
    if (weight == kNoWeight) continue;
    batch.total_weight = batch.total_weight.value_or(0) + weight;
    weighted_loss += loss * weight;
  }
  if (const double weight = batch.total_weight.value_or(0); weight > 0) batch.mean_loss = weighted_loss / weight;
  return batch;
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
