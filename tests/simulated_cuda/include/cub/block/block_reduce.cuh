#pragma once

// CUDA's language for a host compiler. A block's threads run one after another, the first last, so that it alone gets
// the whole sum, as from CUB.

#include <algorithm>
#include <utility>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>

#define __device__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(threads)

using std::min;

struct Index {
  int64_t x = 0;
};
inline Index blockIdx;
inline Index threadIdx;

/// The build rewrites `kernel<<<blocks, threads, 0, stream>>>` as a call of this.
template <class Kernel>
auto launch(Kernel kernel, int64_t blocks, int64_t threads, int /*shared_bytes*/, void* /*stream*/) {
  return [=](auto... arguments) {
    hookline::simulated::count_operators();
    hookline::simulated::with_device_memory([&] {
      for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
        for (threadIdx.x = threads - 1; threadIdx.x >= 0; --threadIdx.x) kernel(arguments...);
      }
    });
  };
}

namespace cub {

template <class Number, int kThreads>
struct BlockReduce {
  using TempStorage = Number;

  explicit BlockReduce(TempStorage& sum) : sum(sum) {}
  Number Sum(Number own) { return sum = threadIdx.x == kThreads - 1 ? own : sum + own; }

  TempStorage& sum;
};

}  // namespace cub
