#pragma once

#include <memory>
#include <vector>

#include <hookline/core/block.h>
#include <hookline/parallel/parameter.h>

namespace hookline {

/// Which of a model's blocks each parameter belongs to.
struct BlockLayout {
  BlockLayout(const torch::nn::Module& model, const std::vector<Parameter*>& parameters);

  /// In the order of their parameters, and a block before those inside it.
  std::vector<std::shared_ptr<Block>> blocks;
  /// First the root's, which are in no block or tied between two. Then each block's, less those of blocks inside it.
  std::vector<std::vector<Parameter*>> members;
};

}  // namespace hookline
