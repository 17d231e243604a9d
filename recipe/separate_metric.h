#pragma once

#include <memory>
#include <vector>

#include <hookline/core/metric.h>

namespace hookline {

/// For `separate_eval`: each dataset of a ConcatDataset has a metric of its own, whose scores get "0_", "1_" and so on
/// before their names.
class SeparateMetric final : public StatefulMetric {
 public:
  explicit SeparateMetric(std::vector<std::shared_ptr<StatefulMetric>> metrics) : metrics_(std::move(metrics)) {}

  void set_class_names(const std::vector<std::string>& names) override;
  void process(const TensorMap& predictions, const Batch& batch) override;
  Value take_state() override;
  Scalars compute_metrics(const List& states) const override;

 private:
  std::vector<std::shared_ptr<StatefulMetric>> metrics_;
};

}  // namespace hookline
