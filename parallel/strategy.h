#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <hookline/core/api.h>

namespace at {
class Tensor;
}  // namespace at

namespace hookline {

enum class Sharding : uint8_t {
  /// DDP.
  none,
  /// FSDP's SHARD_GRAD_OP: a block stays gathered from its forward pass until its backward pass.
  gradients_and_state,
  /// FSDP's FULL_SHARD.
  full
};

/// How the ranks of a job share a model. A lone process has no use for any of it.
struct ParallelOptions {
  Sharding sharding = Sharding::none;
  /// Keeps shards, their gradients and their optimizer state in host memory.
  bool cpu_offload = false;
  /// DDP handles parameters that get no gradient in any case. Without this, it warns of them.
  bool find_unused_parameters = false;
  double bucket_mb = 25;
  /// Copies rank 0's buffers to the others before every forward pass, and not only before validation.
  bool broadcast_buffers = false;
  /// Makes every BatchNorm a SyncBatchNorm.
  bool sync_bn = false;
  /// Adds the rank to the seed of LibTorch's generators, so that dropout differs between ranks.
  bool diff_seed = false;
  /// Under FSDP, looks for writes through `data()` in trainable weights too, and not only in frozen ones.
  bool compares_all_weights = false;
};

/// Makes every backward pass leave the ranks' mean gradient in the parameter table, whoever starts the pass.
/// This base class is the strategy of a lone process.
class HOOKLINE_API Strategy {
 public:
  virtual ~Strategy() = default;

  virtual std::string describe() const { return "one process"; }

  /// While this is on, DDP adds gradients up on each rank, for a later backward pass to reduce. FSDP reduces anyway.
  virtual void defer_reduction(bool /*on*/) {}
  /// Call it before the run. Returns false unless this is DDP, which alone has buckets.
  virtual bool set_bucket_size(double /*megabytes*/) { return false; }
  /// For a hook or a forward pass that uses the model's tensors outside their blocks under FSDP: gathers them all until
  /// the next forward pass begins, a backward pass ends, or a checkpoint could be taken. Every rank must call it.
  virtual void gather_parameters() {}

  // The runner calls the rest.

  virtual void before_forward() {}
  virtual void after_forward() {}
  /// A backward pass may start from any of these.
  virtual void expect_backward(const std::vector<at::Tensor>& /*outputs*/) {}
  virtual void release_parameters() {}
  /// After an exception in a forward or backward pass, with the reduction deferred, so that another can begin.
  virtual void abandon_pass() {}
};

}  // namespace hookline
