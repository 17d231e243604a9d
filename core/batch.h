#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/ordered_map.h>

namespace hookline {

using TensorMap = OrderedMap<at::Tensor>;

/// The fields of one example. The built-in components name theirs "inputs" and "labels".
using Sample = TensorMap;

/// The same fields, stacked along a new first dimension.
using Batch = TensorMap;

/// Going by the first field that has a dimension.
inline int64_t count_samples(const Batch& batch) {
  for (const auto& [name, field] : batch) {
    if (field.dim() > 0) return field.size(0);
  }
  return 1;
}

/// What a model returns for a batch. Each is averaged and logged; those with "loss" in their name are summed and
/// minimised.
using Losses = TensorMap;

}  // namespace hookline
