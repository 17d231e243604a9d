#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <torch/nn/module.h>

#include <hookline/core/api.h>

namespace hookline {

/// Parameters that are used together, such as one layer's. Under FSDP they are gathered only within a BlockScope.
/// It is a module without parameters of its own, so that it can be found at any depth of a model.
class HOOKLINE_API Block final : public torch::nn::Module {
 public:
  explicit Block(std::vector<at::Tensor> members) : Module("Block"), members_(std::move(members)) {}

  const std::vector<at::Tensor>& members() const { return members_; }

  /// Set by the strategy that shards the block.
  std::function<void()> on_enter;
  std::function<void()> on_leave;
  /// For a forward pass that needs the parameters outside the block: gathers all blocks for the rest of the pass.
  std::function<void()> gather_all;

 private:
  std::vector<at::Tensor> members_;
};

/// Call it in the constructor of `owner`: `block_ = mark_block(*this, layer->parameters());`
inline std::shared_ptr<Block> mark_block(torch::nn::Module& owner, std::vector<at::Tensor> parameters) {
  return owner.register_module("#block" + std::to_string(owner.children().size()),
                               std::make_shared<Block>(std::move(parameters)));
}

/// Stands around the code that uses a block's parameters. It does nothing unless they are sharded.
class BlockScope {
 public:
  explicit BlockScope(const Block& block) : block_(block) {
    if (block_.on_enter) block_.on_enter();
  }
  BlockScope(const BlockScope&) = delete;
  BlockScope& operator=(const BlockScope&) = delete;

  ~BlockScope() {
    if (block_.on_leave) block_.on_leave();
  }

 private:
  const Block& block_;
};

}  // namespace hookline
