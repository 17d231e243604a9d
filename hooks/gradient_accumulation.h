#pragma once

#include <optional>

#include <hookline/core/device_copies.h>
#include <hookline/optim/parameter_table.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// How the ranks' forward passes went.
struct JointLoss {
  /// Empty if every loss is finite, or else such as "nan on rank 1".
  std::string bad_loss;
  bool has_finite_statistics = true;
  double mean = 0;
};

/// What every rank knows of the batches of all.
struct JointBatch {
  /// Every rank must call it. `largest_statistic` is as NormStatistics gives it.
  static JointBatch of(Runner& runner, const at::Tensor& largest_statistic);

  /// On a GPU, this waits for the forward pass.
  JointLoss read() const;

  /// From each rank: whether its loss has a graph, its weight, on a CPU its loss and its largest statistic, and a
  /// digest of what it has frozen.
  std::vector<std::vector<double>> reports;
  /// On a GPU: the losses and the statistics, and whether all the losses are finite, and all the statistics.
  std::optional<Download> from_device;
  at::Tensor are_finite;

  /// Whether any rank's loss has a graph.
  bool has_graph = false;
  /// If any rank's loss has a weight: the sum of the ranks'. A constant loss has none to give.
  std::optional<double> total_weight;
  /// This rank's, times the number of ranks, by which the reduction will divide.
  double own_weight = 0;
  /// Whether any rank's loss has a graph and no weight.
  bool has_unweighted = false;
};

/// The micro-batches since the last update, and the factor that their gradients carry.
class GradientAccumulation {
 public:
  int64_t micro_batches() const { return micro_batches_; }
  /// Counts it, even if it will have no backward pass.
  void begin_micro_batch() { ++micro_batches_; }
  /// Returns the factor for the backward pass. Unweighted losses get `loss_scale / steps`. Weighted ones keep the sum
  /// at `loss_scale` times the gradient of the joined batch so far, for which the earlier gradients are scaled down.
  double add(const JointBatch& batch, double loss_scale, int64_t steps, ParameterTable& parameters);
  void reset() { *this = {}; }

  void serialize(State& state);

 private:
  int64_t micro_batches_ = 0;
  /// For each unit of weight, or each micro-batch.
  double factor_ = 1;
  /// Over all ranks, so that a resume may have another number of them.
  std::optional<double> total_weight_;
  bool has_unweighted_ = false;
};

}  // namespace hookline
