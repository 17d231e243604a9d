#pragma once

#include <future>
#include <vector>

#include <hookline/runner/checkpoint.h>

namespace hookline {

/// Writes checkpoints on a thread of its own, one snapshot at a time.
class CheckpointWriter {
 public:
  /// Waits for the previous write, copies every tensor, and returns. The requests' paths are complete.
  void submit(const Checkpoint& live, std::vector<CheckpointRequest> requests);

  /// Throws what a write threw, if it has ended.
  void poll();
  /// Waits for a write to end, and throws what it threw.
  void wait();

 private:
  std::future<void> writing_;
};

}  // namespace hookline
