#pragma once

#include <functional>
#include <memory>
#include <span>

#include <ATen/core/Tensor.h>

#include <hookline/optim/kernels/job.h>

namespace hookline::kernels {

/// Replaces this rank's sum of squares, one double on the engine's device, with the one that all ranks go by.
using JoinRanks = std::function<void(const at::Tensor&)>;

/// Runs the fused update on one device.
class Engine {
 public:
  virtual ~Engine() = default;

  /// The first pass reads the gradients for their norm. The second, which does nothing if that norm is not finite,
  /// unscales, clips, steps and writes the half weights. A GPU only queues them, and takes the norm for not finite
  /// if `only_if`, a bool in its memory, is given and false.
  virtual void start(std::span<Job> jobs, double max_norm, const JoinRanks& join_ranks, const at::Tensor& only_if) = 0;
  /// Waits for the first pass.
  virtual GradNorm finish() = 0;
  /// A bool on the device.
  virtual at::Tensor found_inf() const = 0;
};

/// Null for a device that has no kernels.
std::unique_ptr<Engine> make_engine(c10::Device device);
std::unique_ptr<Engine> make_cpu_engine();
std::unique_ptr<Engine> make_cuda_engine(c10::Device device);

/// Sets each job's `first_chunk`, and returns the number of chunks.
inline int64_t number_chunks(std::span<Job> jobs, int64_t chunk_size) {
  int64_t chunks = 0;
  for (Job& job : jobs) {
    job.first_chunk = chunks;
    chunks += (job.size + chunk_size - 1) / chunk_size;
  }
  return chunks;
}

}  // namespace hookline::kernels
