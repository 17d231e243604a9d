#pragma once

#include <memory>

#include <torch/optim/optimizer.h>

#include <hookline/optim/optimizer.h>

namespace hookline {

/// Lets a runner drive any of LibTorch's optimizers. Its groups become ours, with "lr" as their only option.
HOOKLINE_API std::shared_ptr<Optimizer> adapt_optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer);

}  // namespace hookline
