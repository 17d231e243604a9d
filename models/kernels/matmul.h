#pragma once

#include <ATen/core/Tensor.h>

namespace hookline {

/// Whether our product of fp32 matrices of these sizes is faster than LibTorch's.
bool is_own_product_faster(int64_t rows, int64_t depth, int64_t columns);

/// `at::addmm`, or `at::mm` for an undefined bias, by whichever kernel is faster. Call it below autograd.
at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right, const at::Tensor& bias = {});

}  // namespace hookline
