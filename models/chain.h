#pragma once

#include <functional>

#include <torch/nn/modules/batchnorm.h>

// Joining layers. A BatchNorm is fused with the residual sum and the activation that follow it.
namespace hookline {

using Layer = std::function<at::Tensor(const at::Tensor&)>;

/// Empty layers are left out.
Layer chain(const std::vector<Layer>& layers);

/// activation(branch(x) + shortcut(x)). The activation may be empty.
Layer with_shortcut(const Layer& branch, const Layer& shortcut, const Layer& activation);

// The layers that those two can fuse.

Layer batch_norm_layer(std::shared_ptr<torch::nn::BatchNorm2dImpl> module);
Layer relu_layer(bool in_place = true);
Layer relu6_layer();

}  // namespace hookline
