#include <hookline/recipe/separate_metric.h>

#include <ATen/ATen.h>

#include <hookline/core/device_copies.h>
#include <hookline/data/dataset_wrappers.h>

namespace hookline {

void SeparateMetric::set_class_names(const std::vector<std::string>& names) {
  for (const std::shared_ptr<StatefulMetric>& metric : metrics_) metric->set_class_names(names);
}

void SeparateMetric::process(const TensorMap& predictions, const Batch& batch) {
  const at::Tensor sources = on_host(batch.at(kDatasetIndexField));
  const auto source = sources.accessor<int64_t, 1>();
  for (int64_t begin = 0, end = 0; begin < source.size(0); begin = end) {
    while (end < source.size(0) && source[end] == source[begin]) ++end;
    const auto rows_of = [&](const TensorMap& fields) {
      TensorMap rows;
      for (const auto& [name, field] : fields) rows.set(name, field.dim() > 0 ? field.slice(0, begin, end) : field);
      return rows;
    };
    metrics_.at(source[begin])->process(rows_of(predictions), rows_of(batch));
  }
}

Value SeparateMetric::take_state() {
  List states;
  for (const std::shared_ptr<StatefulMetric>& metric : metrics_) states.push_back(metric->take_state());
  return states;
}

Scalars SeparateMetric::compute_metrics(const List& states) const {
  Scalars scores;
  for (size_t index = 0; index < metrics_.size(); ++index) {
    List of_ranks;
    for (const Value& state : states) of_ranks.push_back(state.list().at(index));
    for (const auto& [name, score] : metrics_[index]->compute_metrics(of_ranks))
      scores.set(concat(index, '_', name), score);
  }
  return scores;
}

}  // namespace hookline
