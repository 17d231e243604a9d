#pragma once

#include <cuda_runtime_api.h>

#include <hookline/optim/kernels/job.h>

namespace hookline::kernels {

/// The elements that one block of threads handles.
inline constexpr int64_t kCudaChunk = 8192;

/// Everything here is in device memory.
struct CudaPlan {
  const Job* jobs;
  int64_t job_count;
  int64_t chunk_count;
  /// One for each chunk.
  double* sums;
  GradNorm* grad_norm;
};

cudaError_t launch_sums(const CudaPlan& plan, cudaStream_t stream);
/// `only_if` may be null.
cudaError_t launch_grad_norm(const double* sums, int64_t count, double max_norm, const bool* only_if,
                             GradNorm* grad_norm, cudaStream_t stream);
/// Reads the norm, so it can be queued before the host knows it.
cudaError_t launch_update(const CudaPlan& plan, cudaStream_t stream);

}  // namespace hookline::kernels
