#pragma once

#include <hookline/core/batch.h>
#include <hookline/core/value.h>

namespace hookline {

/// Scores a model's predictions over one pass of a dataset.
class HOOKLINE_API Metric {
 public:
  virtual ~Metric() = default;

  /// `predictions` is what `Model::predict` gave for `batch`, in fp32 if it was in half precision.
  virtual void add(const at::Tensor& predictions, const Batch& batch) = 0;

  /// With several ranks, each is given the samples of all. This keeps fields that `add` does not read from travelling.
  virtual bool needs(std::string_view /*field*/) const { return true; }

  /// The scores of all that was added since the last call.
  virtual Scalars finish() = 0;

  /// A recipe calls it once the dataset has been read. There may be none.
  virtual void set_class_names(const std::vector<std::string>& /*names*/) {}
};

/// A metric that sums up each rank's samples on that rank. The ranks exchange their states once per evaluation, and no
/// batch travels, so it suits predictions that are large, ragged or no tensors.
class HOOKLINE_API StatefulMetric : public Metric {
 public:
  /// `predictions` is what `Model::predict_outputs` gave for `batch`.
  virtual void process(const TensorMap& predictions, const Batch& batch) = 0;
  /// Returns what it has gathered, in numbers, text, tensors, lists and dicts, and starts anew. There may be nothing.
  virtual Value take_state() = 0;
  /// From the states of all ranks, in their order.
  virtual Scalars compute_metrics(const List& states) const = 0;

  void add(const at::Tensor& predictions, const Batch& batch) final { process({{"predictions", predictions}}, batch); }
  Scalars finish() final { return compute_metrics(List(1, take_state())); }
};

}  // namespace hookline
