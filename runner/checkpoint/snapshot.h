#pragma once

#include <functional>
#include <vector>

#include <ATen/core/Tensor.h>

#include <hookline/core/value.h>
#include <hookline/parallel/world.h>

namespace hookline {

/// A copy of a checkpoint that training cannot change, on the CPU. Tied weights stay tied. Not part of the public API.
struct Snapshot {
  static Snapshot take(const Value& contents, const Dict& local, const World& world);

  /// On rank 0 only.
  Value contents;
  /// What may differ between ranks.
  Dict local;
  /// The meta tensors for sharded tensors, in the same order on every rank.
  std::vector<at::Tensor> meta_tensors;
  /// Large shards on the CPU are not copied, since that would nearly double a rank's memory. Training must then wait.
  bool has_live_shards = false;
};

/// The same tree with other tensors.
Value map_tensors(const Value& value, const std::function<at::Tensor(const at::Tensor&)>& change);

}  // namespace hookline
