#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/where.h>

namespace hookline {

/// Copies the elements of `value` that are not just `master`'s, rounded. Not part of the public API.
inline void copy_changes(const at::Tensor& value, const at::Tensor& master) {
  master.detach().copy_(at::where(value.eq(master.to(value.scalar_type())), master, value));
}

}  // namespace hookline
