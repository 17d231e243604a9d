#pragma once

#include <functional>

#include <torch/nn/module.h>

#include <hookline/core/api.h>

namespace hookline {

/// Activation checkpointing: returns `function(input)`, keeps none of its intermediate results, and computes them again
/// in the backward pass. `owner` has the parameters and buffers that it uses. Random draws, autocast and BatchNorm's
/// statistics come out as without it. Under FSDP, call it inside the BlockScope.
HOOKLINE_API at::Tensor recompute_in_backward(const torch::nn::Module& owner,
                                              const std::function<at::Tensor(const at::Tensor&)>& function,
                                              const at::Tensor& input);

}  // namespace hookline
