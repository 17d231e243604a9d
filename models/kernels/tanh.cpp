// LibTorch leaves tanh to MKL, which on CPUs other than Intel's takes eight times as long for it as for a sigmoid.

#include <hookline/models/kernels/tanh.h>

#include <bit>
#include <cmath>
#include <numbers>

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <hookline/core/tracing.h>
#include <hookline/models/cpu_kernels.h>

namespace hookline {
namespace {

/// On fewer elements, a custom function's overhead outweighs its gain.
constexpr int64_t kTanhGrain = 4096;

/// tanh x = e / (e + 2), with e = exp(2x) - 1. Writing 2x = n ln 2 + r gives e = 2^n (exp(r) - 1) + (2^n - 1), which
/// does not cancel near 0. It has no branches, so that the compiler can vectorise it.
[[gnu::always_inline]] inline float tanh_of(float x) {
  constexpr float kSaturated = 20;
  constexpr float kRounder = 0x1.8p23F;     // Adding it leaves the nearest integer in the low bits.
  constexpr float kLn2High = 0x1.62e4p-1F;  // Short enough for an exact product with n.
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const float twice = 2 * std::abs(x) > kSaturated ? kSaturated : 2 * std::abs(x);
  const float shifted = twice * std::numbers::log2e_v<float> + kRounder;
  const float n = shifted - kRounder;
  const float r = twice - n * kLn2High - n * kLn2Low;
  const float series = 1.F / 2 + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)))));
  const auto power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127U) << 23U);
  const float e = power * (r + r * r * series) + (power - 1);
  return std::copysign(e / (e + 2), x);
}

#if defined(__x86_64__) && !defined(HOOKLINE_SANITIZE)  // A clone is chosen before a sanitizer has started.
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void tanh_of_each(const float* from, float* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = tanh_of(from[i]);
}

struct Tanh : torch::autograd::Function<Tanh> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input) {
    at::Tensor output = at::empty_like(input);
    const auto* from = input.const_data_ptr<float>();
    auto* to = output.data_ptr<float>();
    at::parallel_for(0, input.numel(), 8 * kTanhGrain,
                     [=](int64_t begin, int64_t end) { tanh_of_each(from + begin, to + begin, end - begin); });
    context->save_for_backward({output});
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& incoming) {
    return {at::tanh_backward(incoming.front(), context->get_saved_variables().front())};
  }
};

}  // namespace

at::Tensor fast_tanh(const at::Tensor& input) {
  const bool fits = input.numel() >= kTanhGrain && input.is_cpu() && input.scalar_type() == at::kFloat &&
                    input.layout() == at::kStrided && input.is_non_overlapping_and_dense();
  return fits && cpu_kernels_enabled() && !is_tracing() ? Tanh::apply(input) : input.tanh();
}

}  // namespace hookline
