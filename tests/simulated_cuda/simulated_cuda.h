#pragma once

// A GPU for a LibTorch that has none. docs/gpu.md says what it checks, and what it cannot show.

#include <functional>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline::simulated {

struct Counts {
  /// Kernels and copies. Views and allocations are none.
  int64_t operators = 0;
  /// How often the host has waited for work that was queued since the counts were last taken.
  int64_t waits = 0;
  /// The same for work from before that.
  int64_t waits_for_earlier_work = 0;
  int64_t uploads = 0;
  int64_t uploads_on_other_streams = 0;
  int64_t downloads = 0;
};

HOOKLINE_API Counts take_counts();

/// Allocations that would take a device beyond that many bytes throw, as PyTorch's allocator does.
HOOKLINE_API void limit_memory(int64_t bytes);
HOOKLINE_API int64_t allocated_memory();
/// The most that was allocated since the last call.
HOOKLINE_API int64_t take_peak_memory();

// Between the simulator's own files.

c10::Allocator* device_allocator();
c10::Allocator* pinned_allocator();
bool is_pinned(const void* address);
/// A CPU tensor on the same memory, through addresses that the host may read. Other tensors come back as they are.
at::Tensor host_alias(const at::Tensor& tensor);
/// A copy on the current device, with the same strides.
at::Tensor device_copy(const at::Tensor& tensor);
/// Only while this runs can the device's own addresses be read.
void with_device_memory(const std::function<void()>& kernel);

int device_count();
c10::DeviceIndex current_device();
at::Generator& device_generator();

void count_operators(int64_t count = 1);
void count_copy(bool is_upload);
/// `deliver` runs once the host has waited for all that is queued now.
void deliver_later(std::function<void()> deliver);
/// SIMULATED_CUDA_TRACE=1 prints `cause` and the stack of each wait that `Counts::waits` counts.
void wait_for_device(const std::string& cause);

}  // namespace hookline::simulated
