#pragma once

#include <torch/nn/module.h>

#include <hookline/parallel/parameter.h>
#include <hookline/parallel/strategy.h>
#include <hookline/parallel/world.h>

namespace hookline {

// The world, the model and the parameters must outlive a strategy.

std::shared_ptr<Strategy> make_ddp(const World& world, std::vector<Parameter*> parameters,
                                   const ParallelOptions& options);

/// Shards the parameters at once.
std::shared_ptr<Strategy> make_fsdp(const World& world, const torch::nn::Module& model,
                                    const std::vector<Parameter*>& parameters, const ParallelOptions& options);

}  // namespace hookline
