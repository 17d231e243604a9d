#include <cstring>

#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDAGuard.h>

#include <hookline/core/error.h>
#include <hookline/core/text.h>
#include <hookline/optim/kernels/cuda_kernels.h>
#include <hookline/optim/kernels/engine.h>
#include <hookline/parallel/bytes.h>

namespace hookline::kernels {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(concat("the fused update failed on the GPU: ", cudaGetErrorString(status)));
}

/// Memory from LibTorch's allocators that is kept from one update to the next.
class Scratch {
 public:
  explicit Scratch(at::TensorOptions options) : options_(options.dtype(at::kByte)) {}

  template <class T>
  T* reserve(int64_t count) {
    const int64_t bytes = count * static_cast<int64_t>(sizeof(T));
    if (!memory_.defined() || memory_.numel() < bytes) memory_ = at::empty({bytes}, options_);
    return static_cast<T*>(memory_.data_ptr());
  }

  at::Tensor as(c10::ScalarType type, int64_t count) const { return from_bytes(memory_, {count}, type); }

 private:
  at::TensorOptions options_;
  at::Tensor memory_;
};

class CudaEngine final : public Engine {
 public:
  explicit CudaEngine(c10::Device device) : device_(device) {}

  GradNorm run(std::span<Job> jobs, double max_norm, const JoinRanks& join_ranks) override {
    const c10::cuda::CUDAGuard on_device(device_);
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
    const int64_t count = std::ssize(jobs);
    const int64_t chunks = number_chunks(jobs, kCudaChunk);
    Job* staged_jobs = staged_jobs_.reserve<Job>(count);
    Job* device_jobs = jobs_.reserve<Job>(count);
    auto* grad_norm = staged_grad_norm_.reserve<GradNorm>(1);
    const CudaPlan plan{device_jobs, count, chunks, sums_.reserve<double>(chunks), grad_norm_.reserve<GradNorm>(1)};

    std::memcpy(staged_jobs, jobs.data(), jobs.size_bytes());
    check(cudaMemcpyAsync(device_jobs, staged_jobs, jobs.size_bytes(), cudaMemcpyHostToDevice, stream));
    check(launch_sums(plan, stream));
    if (join_ranks) {
      const at::Tensor sum = sums_.as(at::kDouble, chunks).sum(0, /*keepdim=*/true);
      join_ranks(sum);
      check(launch_grad_norm(sum.const_data_ptr<double>(), 1, max_norm, plan.grad_norm, stream));
    } else {
      check(launch_grad_norm(plan.sums, chunks, max_norm, plan.grad_norm, stream));
    }
    check(cudaMemcpyAsync(grad_norm, plan.grad_norm, sizeof(GradNorm), cudaMemcpyDeviceToHost, stream));
    grad_norm_arrived_.record(stream);
    check(launch_update(plan, stream));
    // The host waits only for the first pass. The second runs while it prepares the next iteration.
    grad_norm_arrived_.synchronize();
    return *grad_norm;
  }

 private:
  c10::Device device_;
  c10::Event grad_norm_arrived_{c10::kCUDA};
  Scratch jobs_{at::device(device_)};
  Scratch sums_{at::device(device_)};
  Scratch grad_norm_{at::device(device_)};
  Scratch staged_jobs_{at::TensorOptions().pinned_memory(true)};
  Scratch staged_grad_norm_{at::TensorOptions().pinned_memory(true)};
};

}  // namespace

std::unique_ptr<Engine> make_cuda_engine(c10::Device device) { return std::make_unique<CudaEngine>(device); }

}  // namespace hookline::kernels
