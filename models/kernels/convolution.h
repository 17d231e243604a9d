#pragma once

#include <array>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// As for `at::conv2d`: the height's, and then the width's.
struct ConvGeometry {
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> padding{0, 0};
  std::array<int64_t, 2> dilation{1, 1};
  int64_t groups = 1;
};

/// `at::conv2d` by one of our kernels. Undefined where none of them is faster, and for arguments that it would refuse.
/// `bias` may be undefined.
HOOKLINE_API at::Tensor try_conv2d(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                                   const ConvGeometry& geometry);

}  // namespace hookline
