#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/ordered_map.h>

namespace hookline {

using TensorMap = OrderedMap<at::Tensor>;

/// The fields of one example. The built-in components name theirs "inputs" and "labels".
using Sample = TensorMap;

/// The same fields, stacked along a new first dimension, or whatever a collate function makes of them.
using Batch = TensorMap;

/// Its `num_samples`, or else the length of the first field that has one.
inline int64_t count_samples(const Batch& batch) {
  if (batch.num_samples) return *batch.num_samples;
  for (const auto& [name, field] : batch) {
    if (field.dim() > 0) return field.size(0);
  }
  return 1;
}

/// For a batch that knows how to split itself into micro-batches. Its payload is a `std::shared_ptr<Splittable>`.
struct HOOKLINE_API Splittable {
  virtual ~Splittable() = default;
  virtual Batch slice(const Batch& batch, int64_t begin, int64_t end) const = 0;
};

/// What a model returns for a batch. Each is averaged and logged; those with "loss" in their name are summed and
/// minimised.
using Losses = TensorMap;

/// The losses of a batch, and what goes with them.
struct LossOutputs {
  Losses losses;
  /// For hooks, such as "logits" and "features". They are neither logged nor minimised.
  TensorMap tensors = {};
  /// One number that says what the losses are means over, such as a count of tokens. Accumulation and ranks then give
  /// the gradient of the joined batch. Without it, all batches count alike.
  at::Tensor weight = {};
  /// What is minimised, for a model that sums its losses itself. They are then only logged.
  at::Tensor total = {};
};

}  // namespace hookline
