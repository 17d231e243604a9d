#pragma once

#include <memory>

#include <ATen/core/Tensor.h>

namespace hookline {

class World;
struct Parameter;

/// Collectives on CPU tensors between the ranks of one host, without the copies that Gloo's sockets make. The ranks
/// still wait for each other on Gloo, so a failure or a time-out ends these as it ends any other.
class SharedMemory {
 public:
  /// Every rank must call it. Null, on all of them, unless they train on the CPU, can map the same memory, and have
  /// enough parameters for it to pay.
  static std::shared_ptr<SharedMemory> open(const World& world, const std::vector<Parameter*>& parameters);
  SharedMemory(const World& world, at::Tensor slots) : world_(world), slots_(std::move(slots)) {}

  // Tensors are flat. One that has a piece for each rank is cut as by `shard_of`, and the other may be a piece of it.

  void all_gather(const at::Tensor& output, const at::Tensor& input);
  /// Gives the mean, and not the sum.
  void reduce_scatter(const at::Tensor& output, const at::Tensor& input);
  /// Likewise, in place.
  void all_reduce(const at::Tensor& tensor);

 private:
  /// A row for each rank to write to. Rounds take turns with two sets, so one barrier a round is enough: whoever passes
  /// it knows that all have read the other set.
  at::Tensor next_slots(c10::ScalarType type);

  const World& world_;
  at::Tensor slots_;
  int64_t rounds_ = 0;
};

}  // namespace hookline
