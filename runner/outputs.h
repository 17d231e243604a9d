#pragma once

#include <hookline/core/batch.h>

namespace hookline {

/// What the model gave for the current batch.
struct Outputs {
  /// The sum of the values whose names contain "loss", in fp32. Undefined if there are none.
  at::Tensor loss;
  /// The mean of each tensor that the model returned, and the terms that hooks have added.
  TensorMap values;
  /// Only while metrics are being computed.
  at::Tensor predictions;
  int64_t num_samples = 0;
};

}  // namespace hookline
