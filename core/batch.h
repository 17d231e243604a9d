#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/ordered_map.h>

namespace hookline {

using TensorMap = OrderedMap<at::Tensor>;

/// The fields of one example. The built-in components name theirs "inputs" and "labels".
using Sample = TensorMap;

/// The same fields, stacked along a new first dimension.
using Batch = TensorMap;

/// What a model returns for a batch. Each is averaged and logged; those with "loss" in their name are summed and
/// minimised.
using Losses = TensorMap;

}  // namespace hookline
