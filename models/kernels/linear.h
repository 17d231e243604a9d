#pragma once

#include <ATen/core/Tensor.h>

namespace hookline {

/// `at::linear`, with the same bits in the result and the gradients, and less overhead. `bias` may be undefined.
at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);

}  // namespace hookline
