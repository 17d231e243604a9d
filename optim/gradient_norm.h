#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// The p-norm of all the tensors together. It is finite exactly if all their elements are.
HOOKLINE_API double gradient_norm(const std::vector<at::Tensor>& gradients, double p);

}  // namespace hookline
