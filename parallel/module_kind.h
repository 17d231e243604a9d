#pragma once

#include <torch/nn/module.h>

#include <hookline/parallel/parameter.h>

namespace hookline {

// For LibTorch's modules, and for the placeholders of Python's.
ModuleKind kind_of(const torch::nn::Module& module);
bool is_conv2d(const torch::nn::Module& module);

}  // namespace hookline
