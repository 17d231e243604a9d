// Threads and memory for the kernels in simd/. It is apart, so that LibTorch's inline functions are not compiled for an
// instruction set that the CPU may lack.

#include <algorithm>
#include <array>
#include <atomic>

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include <hookline/models/kernels/simd/kernels.h>

namespace hookline::simd {

int64_t thread_count() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void run_tasks(int64_t count, c10::function_ref<void(int64_t)> task) {
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, std::min(count, thread_count()), 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t index = next++; index < count; index = next++) task(index);
  });
}

float* scratch(Scratch kind, int64_t floats) {
  thread_local std::array<std::pair<c10::DataPtr, int64_t>, 2> buffers;
  auto& [memory, size] = buffers.at(static_cast<size_t>(kind));
  if (size < floats) {
    memory = c10::GetDefaultCPUAllocator()->allocate(floats * sizeof(float));
    size = floats;
  }
  return static_cast<float*>(memory.get());
}

void sum_parts(const float* parts, int64_t count, int64_t size, float* result) {
  constexpr int64_t kSpan = 4096;
  run_tasks((size + kSpan - 1) / kSpan, [=](int64_t task) {
    const int64_t begin = task * kSpan;
    const int64_t end = std::min(begin + kSpan, size);
    std::copy(parts + begin, parts + end, result + begin);
    for (const float* part = parts + size; part < parts + count * size; part += size) {
      for (int64_t i = begin; i < end; ++i) result[i] += part[i];
    }
  });
}

}  // namespace hookline::simd
