#pragma once

#include <hookline/core/batch.h>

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
};

}  // namespace hookline
