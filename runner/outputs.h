#pragma once

#include <hookline/core/batch.h>

namespace hookline {

/// What the model gave for the current batch.
struct Outputs {
  /// The sum of the values whose names contain "loss", in fp32. Undefined if there are none.
  at::Tensor loss;
  /// The mean of each of the model's losses, and the terms that hooks have added.
  TensorMap values;
  /// Only while metrics are being computed: the first of `tensors`, in fp32 if it was in half precision.
  at::Tensor predictions;
  int64_t num_samples = 0;
  /// What else the model shows of its work, such as "logits" and "features". In training they keep their graph.
  TensorMap tensors;
  /// What the losses are means over, if the model says so, on the CPU. See LossOutputs.
  at::Tensor weight;
  /// False if the loss is a constant. A backward pass through it then gives no gradient, and keeps the ranks in step.
  bool has_graph = true;
};

}  // namespace hookline
