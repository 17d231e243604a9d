#pragma once

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>
#include <hookline/models/kernels/simd/kernels.h>

namespace hookline {

/// The arguments of `at::batch_norm`, and what follows it. The running statistics and the residual may be undefined.
struct BatchNormCall {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  bool is_training;
  double momentum;
  double eps;
  simd::Activation activation = simd::Activation::none;
  at::Tensor residual = {};
};

/// activation(batch_norm(input) + residual) by our kernel, which is for channels-last images. Undefined for any other
/// input, for SyncBN, and for arguments that `at::batch_norm` would refuse.
HOOKLINE_API at::Tensor try_batch_norm(const at::Tensor& input, const BatchNormCall& call);

}  // namespace hookline
