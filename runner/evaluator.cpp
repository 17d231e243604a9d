#include <hookline/runner/evaluator.h>

#include <ATen/ATen.h>

#include <hookline/core/log.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

/// The ranks' rows in the order in which one process would have read them. Undefined if they do not fit together.
at::Tensor interleave(const std::vector<at::Tensor>& parts, const std::vector<int64_t>& counts) {
  std::vector<at::Tensor> real;
  std::vector<at::Tensor> places;
  for (int64_t rank = 0; rank < std::ssize(parts); ++rank) {
    const at::Tensor& part = parts[rank];
    if (counts[rank] == 0) continue;
    if (part.dim() == 0 || part.size(0) != counts[rank] || part.sizes().slice(1) != parts[0].sizes().slice(1))
      return {};
    real.push_back(part);
    places.push_back(at::arange(counts[rank]) * std::ssize(parts) + rank);
  }
  return at::cat(real).index({at::cat(places).argsort()});
}

}  // namespace

Evaluator::Evaluator(std::vector<std::shared_ptr<Metric>> metrics, const World& world)
    : world_(world), metrics_(std::move(metrics)) {
  for (const std::shared_ptr<Metric>& metric : metrics_) {
    auto* stateful = dynamic_cast<StatefulMetric*>(metric.get());
    stateful != nullptr ? stateful_.push_back(stateful) : gathering_.push_back(metric.get());
  }
  for (StatefulMetric* metric : stateful_) metric->take_state();  // An evaluation that failed may have left some.
}

void Evaluator::process(const Outputs& outputs, const Batch& batch, bool counts) const {
  for (StatefulMetric* metric : stateful_) {
    if (counts) metric->process(outputs.tensors, batch);
  }
  if (gathering_.empty()) return;
  if (world_.size() > 1) return add_all_ranks(outputs, batch, counts);
  for (Metric* metric : gathering_) metric->add(outputs.predictions, batch);
}

void Evaluator::add_all_ranks(const Outputs& outputs, const Batch& batch, bool counts) const {
  std::vector<int64_t> samples;
  // A collate function's fields may be ragged, even where one happens to be as long as its batch.
  bool is_stacked = true;
  const std::vector own{static_cast<double>(counts ? outputs.num_samples : 0), batch.num_samples ? 0.0 : 1.0};
  for (const auto& of_rank : world_.all_gather(own)) {
    samples.push_back(std::lround(of_rank[0]));
    is_stacked = is_stacked && of_rank[1] != 0;
  }
  const std::vector<at::Tensor> predictions = world_.all_gather(outputs.predictions);
  const at::Tensor joined_predictions = interleave(predictions, samples);
  bool fit_together = is_stacked && joined_predictions.defined();
  Batch joined;
  std::vector<Batch> batches(samples.size());
  for (const auto& [name, field] : batch) {
    if (std::ranges::none_of(gathering_, [&](const Metric* metric) { return metric->needs(name); })) continue;
    const std::vector<at::Tensor> parts = world_.all_gather(field);
    fit_together = joined.set(name, interleave(parts, samples)).defined() && fit_together;
    for (size_t rank = 0; rank < parts.size(); ++rank) batches[rank].set(name, parts[rank]);
  }
  for (Metric* metric : gathering_) {
    if (fit_together) metric->add(joined_predictions, joined);
    for (size_t rank = 0; rank < samples.size() && !fit_together; ++rank) {
      batches[rank].num_samples = samples[rank];
      if (samples[rank] > 0) metric->add(predictions[rank], batches[rank]);
    }
  }
}

Scalars Evaluator::evaluate() const {
  List own;
  for (StatefulMetric* metric : stateful_) own.push_back(metric->take_state());
  const std::vector<Value> by_rank = own.empty() ? std::vector<Value>() : all_gather_values(world_, own);
  Scalars scores;
  for (size_t next = 0; const std::shared_ptr<Metric>& metric : metrics_) {
    Scalars found;
    if (next < stateful_.size() && stateful_[next] == metric.get()) {
      List states;
      for (const Value& of_rank : by_rank) states.push_back(of_rank.list().at(next));
      found = stateful_[next++]->compute_metrics(states);
    } else {
      found = metric->finish();
    }
    for (const auto& [name, score] : found) {
      if (scores.contains(name) && scores.at(name) != score)
        log_warning("Two metrics give ", in_quotes(name), ", and only the later one is kept; rename one");
      scores.set(name, score);
    }
  }
  return scores;
}

}  // namespace hookline
