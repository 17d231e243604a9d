#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace hookline {

/// The loss, with a graph that leads to these tensors and gives them no gradient. Strategies act when autograd reaches
/// a parameter, so a rank whose loss is a constant then joins the others' collectives, with zeros.
at::Tensor attach_constant_loss(const at::Tensor& loss, const std::vector<at::Tensor>& tensors);

}  // namespace hookline
