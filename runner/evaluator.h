#pragma once

#include <hookline/core/metric.h>
#include <hookline/parallel/world.h>
#include <hookline/runner/outputs.h>

namespace hookline {

/// Brings every rank's predictions to the metrics. Every rank must make the same calls.
class Evaluator {
 public:
  Evaluator(std::vector<std::shared_ptr<Metric>> metrics, const World& world);

  /// A batch that does not count is only there to keep this rank in step.
  void process(const Outputs& outputs, const Batch& batch, bool counts) const;
  Scalars evaluate() const;

 private:
  void add_all_ranks(const Outputs& outputs, const Batch& batch, bool counts) const;

  const World& world_;
  std::vector<std::shared_ptr<Metric>> metrics_;
  /// Of those, the ones that merge a state, and the ones that are given the samples of all ranks.
  std::vector<StatefulMetric*> stateful_;
  std::vector<Metric*> gathering_;
};

}  // namespace hookline
