#pragma once

#include <optional>

#include <c10/core/Stream.h>

#include <hookline/core/batch.h>

namespace hookline {

/// Copies batches to a GPU on a stream of their own. The host is ahead of the GPU, so a batch travels while the
/// backward pass of the one before still runs.
class BatchUploader {
 public:
  explicit BatchUploader(c10::Device device);

  void operator()(Batch& batch) const;

 private:
  /// Empty for a CPU.
  std::optional<c10::Stream> stream_;
};

}  // namespace hookline
