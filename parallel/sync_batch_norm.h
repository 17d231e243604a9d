#pragma once

#include <memory>

#include <torch/nn/module.h>

#include <hookline/parallel/world.h>

namespace hookline {

/// Marks a module whose statistics are those of all ranks' samples together.
struct HOOKLINE_API Synchronized {
  virtual ~Synchronized();
};

/// For example `std::make_shared<SyncBatchNorm<torch::nn::BatchNorm2dImpl>>(channels)`. In a lone process it is the
/// plain module.
template <class BatchNorm>
struct SyncBatchNorm final : BatchNorm, Synchronized {
  using BatchNorm::BatchNorm;
};

/// While the result lives, the marked BatchNorm modules of the model, or all of them, are synchronised.
std::shared_ptr<void> synchronize_batch_norms(const World& world, const torch::nn::Module& model, bool all);

/// Whether this is the weight of one of those.
bool is_synchronized(const at::Tensor& weight);

/// While it lives, it keeps what the synchronised modules give. Their backward passes are collectives too, so a rank
/// whose loss is a constant must go through them all the same.
class SyncBatchNormRecorder {
 public:
  SyncBatchNormRecorder();
  SyncBatchNormRecorder(const SyncBatchNormRecorder&) = delete;
  SyncBatchNormRecorder& operator=(const SyncBatchNormRecorder&) = delete;
  ~SyncBatchNormRecorder();

  /// Throws if this rank has skipped the modules, which the others then wait for.
  const std::vector<at::Tensor>& outputs() const;

 private:
  std::vector<at::Tensor> outputs_;
};

}  // namespace hookline
