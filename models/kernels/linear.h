#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// `at::linear` with less overhead, and with our matrix product where that is faster. `bias` may be undefined.
HOOKLINE_API at::Tensor linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);

}  // namespace hookline
