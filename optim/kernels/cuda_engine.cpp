#include <cstring>

#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDAGuard.h>

#include <hookline/core/device_copies.h>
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

  /// As many as the largest reservation.
  const at::Tensor& bytes() const { return memory_; }

 private:
  at::TensorOptions options_;
  at::Tensor memory_;
};

class CudaEngine final : public Engine {
 public:
  explicit CudaEngine(c10::Device device) : device_(device) {}

  void start(std::span<Job> jobs, double max_norm, const JoinRanks& join_ranks, const at::Tensor& only_if) override {
    const c10::cuda::CUDAGuard on_device(device_);
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    const int64_t count = std::ssize(jobs);
    const int64_t chunks = number_chunks(jobs, kCudaChunk);
    grad_norm_arrived_.synchronize();  // The last update's jobs have then left the staging memory.
    std::memcpy(staged_jobs_.reserve<Job>(count), jobs.data(), jobs.size_bytes());
    const CudaPlan plan{jobs_.reserve<Job>(count), count, chunks, sums_.reserve<double>(chunks),
                        grad_norm_.reserve<GradNorm>(1)};
    jobs_.bytes().copy_(staged_jobs_.bytes(), /*non_blocking=*/true);

    check(launch_sums(plan, stream));
    at::Tensor sums = from_bytes(sums_.bytes(), {chunks}, at::kDouble);
    if (join_ranks) join_ranks(sums = sums.sum(0, /*keepdim=*/true));
    check(launch_grad_norm(sums.const_data_ptr<double>(), sums.numel(), max_norm,
                           only_if.defined() ? only_if.const_data_ptr<bool>() : nullptr, plan.grad_norm, stream));
    // Before the second pass, so that a host that waits does so for the first alone.
    staged_grad_norm_.reserve<GradNorm>(1);
    staged_grad_norm_.bytes().copy_(grad_norm_.bytes(), /*non_blocking=*/true);
    grad_norm_arrived_.record(current_stream(device_));
    check(launch_update(plan, stream));
  }

  GradNorm finish() override {
    grad_norm_arrived_.synchronize();
    return *staged_grad_norm_.reserve<GradNorm>(1);
  }

  at::Tensor found_inf() const override {
    return from_bytes(grad_norm_.bytes().slice(0, offsetof(GradNorm, found_inf)), {}, at::kBool);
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
