#pragma once

#include <future>
#include <vector>

#include <hookline/parallel/world.h>
#include <hookline/runner/checkpoint.h>

namespace hookline {

/// Writes checkpoints on a thread of its own, one snapshot at a time.
class CheckpointWriter {
 public:
  explicit CheckpointWriter(const World& world) : world_(world) {}

  /// Waits for the previous write, copies every tensor, and returns. The requests' paths are complete.
  /// Only rank 0 writes. The others copy only their shards, and `local`: what may differ between ranks, as fields by
  /// id.
  void submit(const Checkpoint& live, const Dict& local, std::vector<CheckpointRequest> requests);

  /// Throws what a write threw, if it has ended.
  void poll();
  /// Waits for a write to end, and throws what it threw.
  void wait();

 private:
  const World& world_;
  std::future<void> writing_;
};

}  // namespace hookline
