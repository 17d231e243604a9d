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

  const World& world() const { return world_; }
  int64_t submitted() const { return submitted_; }
  /// The last file that was to be the latest and is known to be written, if any.
  const std::filesystem::path& latest() const { return latest_; }

 private:
  const World& world_;
  int64_t submitted_ = 0;
  std::filesystem::path latest_;
  std::filesystem::path next_latest_;
  std::future<void> writing_;
};

}  // namespace hookline
