#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// `at::tanh` to within 3 units in the last place, and several times as fast on a large fp32 tensor on an AMD CPU.
HOOKLINE_API at::Tensor fast_tanh(const at::Tensor& input);

}  // namespace hookline
