#pragma once

#include <span>

#include <hookline/core/batch.h>

namespace hookline {

/// Room for so many samples like `first`.
Batch allocate_batch(const Sample& first, int64_t rows, bool is_pinned);
/// Throws if the sample differs from the first in its fields, shapes or types.
void copy_into_row(const Sample& sample, const Batch& batch, int64_t row);

/// The batch of these rows of a dataset's `plain_rows`.
Batch gather_rows(const TensorMap& fields, std::span<const int64_t> indices, bool is_pinned);

}  // namespace hookline
