#include <hookline/models/kernels/choice.h>

#include <atomic>

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/Version.h>
#include <ATen/autocast_mode.h>

#include <hookline/core/tracing.h>

namespace hookline {
namespace {

std::atomic<bool> are_kernels_on = true;

}  // namespace

void set_cpu_kernels_enabled(bool is_on) { are_kernels_on = is_on; }

bool cpu_kernels_enabled() { return are_kernels_on; }

const simd::Kernels* simd_kernels() {
#ifdef __x86_64__
  static const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return &simd::avx512::kKernels;
  if (capability == "AVX2") return &simd::avx2::kKernels;
#endif
  return nullptr;
}

bool suits_simd_kernels(std::initializer_list<const at::Tensor*> tensors) {
  const auto is_plain = [](const at::Tensor* tensor) {
    return !tensor->defined() ||
           (tensor->is_cpu() && tensor->scalar_type() == at::kFloat && tensor->layout() == at::kStrided &&
            !tensor->is_nested() && !tensor->is_neg() && !tensor->_is_zerotensor() &&
            !at::isTensorSubclassLike(*tensor) && !tensor->_fw_grad(/*level=*/0).defined() && tensor->numel() > 0);
  };
  return are_kernels_on && simd_kernels() != nullptr && !is_tracing() && !at::autocast::is_autocast_enabled(at::kCPU) &&
         std::ranges::all_of(tensors, is_plain);
}

}  // namespace hookline
