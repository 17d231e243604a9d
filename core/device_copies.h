#pragma once

// Copies between the host and a GPU that the host does not wait for.

#include <memory>

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

namespace hookline {

/// Queues the copy on the current stream. The host waits for one from memory that is not pinned, so `pins` takes a
/// pinned copy first. The result remembers the original, for `on_host`.
at::Tensor upload(const at::Tensor& tensor, c10::Device device, bool pins = true);

/// The tensor's values on the CPU. That costs no wait if it was uploaded, or is a view of one that was, and has not
/// been written to since.
at::Tensor on_host(const at::Tensor& tensor);

/// A copy to the host that is queued now, and waited for when it is read.
class Download {
 public:
  explicit Download(const at::Tensor& tensor);

  const at::Tensor& get() const;

 private:
  at::Tensor host_;
  /// Null for a tensor that was on the CPU.
  std::shared_ptr<c10::Event> arrival_;
};

/// The stream on which operators are queued now.
c10::Stream current_stream(c10::Device device);

}  // namespace hookline
