#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scalar_tensor.h>

#include <hookline/optim/kernels/cpu_kernels.h>
#include <hookline/optim/kernels/element_math.h>
#include <hookline/optim/kernels/engine.h>

namespace hookline::kernels {
namespace {

/// Chunks do not depend on the number of threads, and their sums are added in order, so neither does the result.
constexpr int64_t kChunk = int64_t{1} << 17;

/// Follows LibTorch's own choice, which ATEN_CPU_CAPABILITY can lower.
const CpuKernels& choose_kernels() {
#ifdef __x86_64__
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return avx512_kernels;
  if (capability == "AVX2") return avx2_kernels;
#endif
  return baseline_kernels;
}

/// Threads take the next chunk as they finish one, since chunks differ in size.
template <class Work>
void for_each_chunk(std::span<Job> jobs, int64_t chunks, bool is_reversed, const Work& work) {
  int64_t elements = 0;
  for (const Job& job : jobs) elements += job.size;
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, std::clamp<int64_t>(elements / kChunk, 1, at::get_num_threads()), 1, [&](int64_t, int64_t) {
    for (int64_t turn = next++; turn < chunks; turn = next++) {
      const int64_t chunk = is_reversed ? chunks - 1 - turn : turn;
      const Job& job = jobs[job_of_chunk(jobs.data(), std::ssize(jobs), chunk)];
      const int64_t begin = (chunk - job.first_chunk) * kChunk;
      work(chunk, job, begin, std::min(begin + kChunk, job.size));
    }
  });
}

class CpuEngine final : public Engine {
 public:
  void start(std::span<Job> jobs, double max_norm, const JoinRanks& join_ranks, const at::Tensor& only_if) override {
    const int64_t chunks = number_chunks(jobs, kChunk);
    sums_.resize(chunks);
    for_each_chunk(jobs, chunks, /*is_reversed=*/false, [&](int64_t chunk, const Job& job, int64_t begin, int64_t end) {
      sums_[chunk] = kernels_.sum_squares(job, begin, end);
    });
    double sum = std::accumulate(sums_.begin(), sums_.end(), 0.0);
    if (join_ranks) join_ranks(at::from_blob(&sum, {1}, at::kDouble));
    grad_norm_ = norm_of(only_if.defined() && !only_if.item<bool>() ? NAN : sum, max_norm);
    if (grad_norm_.found_inf) return;
    // Backwards, since the last gradients are still in the cache.
    for_each_chunk(jobs, chunks, /*is_reversed=*/true,
                   [&](int64_t /*chunk*/, const Job& job, int64_t begin, int64_t end) {
                     kernels_.update(job, begin, end, grad_norm_.clip);
                   });
  }

  GradNorm finish() override { return grad_norm_; }
  at::Tensor found_inf() const override { return at::scalar_tensor(grad_norm_.found_inf, at::kBool); }

 private:
  CpuKernels kernels_ = choose_kernels();
  std::vector<double> sums_;
  GradNorm grad_norm_{};
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine() { return std::make_unique<CpuEngine>(); }

}  // namespace hookline::kernels
