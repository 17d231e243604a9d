#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// `at::avg_pool2d` over square windows that do not overlap. It gives the same bits, and is faster on few channels.
HOOKLINE_API at::Tensor average_pool(const at::Tensor& images, int64_t side);

}  // namespace hookline
