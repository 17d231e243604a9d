#pragma once

#include <ATen/core/Tensor.h>

namespace hookline {

/// Whether our arithmetic on fp32 matrices of these sizes is faster than LibTorch's.
bool is_own_product_faster(int64_t rows, int64_t depth, int64_t columns);

/// Which factor is given as its transpose. For small matrices, making that view takes as long as the product.
enum class Transposed : uint8_t { neither, left, right };

// These two take whichever kernel is faster. Call them below autograd.

/// `at::addmm`, or `at::mm` for an undefined bias.
at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right, Transposed transposed,
                          const at::Tensor& bias = {});
/// `matrix.sum(0)`.
at::Tensor sum_of_rows(const at::Tensor& matrix);

}  // namespace hookline
