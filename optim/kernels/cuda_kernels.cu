#include <cub/block/block_reduce.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <hookline/optim/kernels/cuda_kernels.h>
#include <hookline/optim/kernels/element_math.h>

namespace hookline::kernels {
namespace {

constexpr int kThreads = 256;
/// A thread loads this many elements before it stores any, to keep enough loads in flight to fill the memory bus.
constexpr int kBatch = 4;

using BlockSum = cub::BlockReduce<double, kThreads>;

__device__ __forceinline__ float load(const void* data, Format format, int64_t i) {
  if (format == Format::fp32) return static_cast<const float*>(data)[i];
  if (format == Format::fp16) return __half2float(static_cast<const __half*>(data)[i]);
  return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[i]);
}

__device__ __forceinline__ float load_weight(const Job& job, int64_t i) {
  if (job.half == nullptr) return job.full[i];
  const float half = load(job.half, job.half_format, i);
  if (job.full == nullptr) return half;
  const float master = job.full[i];
  const float rounded = job.half_format == Format::fp16 ? __half2float(__float2half_rn(master))
                                                        : __bfloat162float(__float2bfloat16_rn(master));
  return rounded == half ? master : half;
}

__device__ __forceinline__ void store_weight(const Job& job, int64_t i, float weight) {
  if (job.full != nullptr) job.full[i] = weight;
  if (job.half == nullptr) return;
  if (job.half_format == Format::fp16) {
    static_cast<__half*>(job.half)[i] = __float2half_rn(weight);
  } else {
    static_cast<__nv_bfloat16*>(job.half)[i] = __float2bfloat16_rn(weight);
  }
}

/// This block's job, and this thread's first element and limit in it.
struct Chunk {
  __device__ explicit Chunk(const CudaPlan& plan)
      : job(plan.jobs[job_of_chunk(plan.jobs, plan.job_count, blockIdx.x)]) {
    const int64_t start = (blockIdx.x - job.first_chunk) * kCudaChunk;
    begin = start + threadIdx.x;
    end = min(start + kCudaChunk, job.size);
  }

  Job job;
  int64_t begin;
  int64_t end;
};

__global__ void __launch_bounds__(kThreads) sum_squares(CudaPlan plan) {
  __shared__ BlockSum::TempStorage scratch;
  constexpr int kLoads = 4 * kBatch;
  const Chunk chunk(plan);
  double sum = 0;
  for (int64_t base = chunk.begin; base < chunk.end; base += kLoads * kThreads) {
    float grads[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const int64_t i = base + k * kThreads;
      grads[k] = i < chunk.end ? load(chunk.job.grad, chunk.job.grad_format, i) : 0.0F;
    }
#pragma unroll
    for (int k = 0; k < kLoads; ++k) sum += scaled_square(grads[k], chunk.job.grad_factor);
  }
  sum = BlockSum(scratch).Sum(sum);
  if (threadIdx.x == 0) plan.sums[blockIdx.x] = sum;
}

/// One block and no atomics, so that the sum has the same bits every time.
__global__ void __launch_bounds__(kThreads)
    finish_grad_norm(const double* sums, int64_t count, double max_norm, const bool* only_if, GradNorm* grad_norm) {
  __shared__ BlockSum::TempStorage scratch;
  double sum = 0;
  for (int64_t chunk = threadIdx.x; chunk < count; chunk += kThreads) sum += sums[chunk];
  sum = BlockSum(scratch).Sum(sum);
  if (threadIdx.x == 0) *grad_norm = norm_of(only_if == nullptr || *only_if ? sum : NAN, max_norm);
}

template <Method kMethod>
__device__ __forceinline__ void update_chunk(const Chunk& chunk, float clip) {
  const Job& job = chunk.job;
  for (int64_t base = chunk.begin; base < chunk.end; base += kBatch * kThreads) {
    Element elements[kBatch];
    float grads[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int64_t i = base + k * kThreads;
      if (i >= chunk.end) continue;
      grads[k] = load(job.grad, job.grad_format, i);
      elements[k] = load_element<kMethod>(job.rule, i, load_weight(job, i));
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const int64_t i = base + k * kThreads;
      if (i >= chunk.end) continue;
      store_weight(job, i, update_element<kMethod>(job.rule, i, elements[k], grads[k], job.grad_factor, clip));
    }
  }
}

__global__ void __launch_bounds__(kThreads) update(CudaPlan plan) {
  const GradNorm grad_norm = *plan.grad_norm;
  if (grad_norm.found_inf) return;
  const Chunk chunk(plan);
  with_method(chunk.job.rule.method,
              [&](auto method) { update_chunk<decltype(method)::value>(chunk, grad_norm.clip); });
}

}  // namespace

cudaError_t launch_sums(const CudaPlan& plan, cudaStream_t stream) {
  if (plan.chunk_count > 0) sum_squares<<<plan.chunk_count, kThreads, 0, stream>>>(plan);
  return cudaGetLastError();
}

cudaError_t launch_grad_norm(const double* sums, int64_t count, double max_norm, const bool* only_if,
                             GradNorm* grad_norm, cudaStream_t stream) {
  finish_grad_norm<<<1, kThreads, 0, stream>>>(sums, count, max_norm, only_if, grad_norm);
  return cudaGetLastError();
}

cudaError_t launch_update(const CudaPlan& plan, cudaStream_t stream) {
  if (plan.chunk_count > 0) update<<<plan.chunk_count, kThreads, 0, stream>>>(plan);
  return cudaGetLastError();
}

}  // namespace hookline::kernels
