#include <hookline/models/kernels/matmul.h>

#include <ATen/ATen.h>
#include <ATen/Version.h>

#include <hookline/models/kernels/choice.h>

namespace hookline {
namespace {

/// MKL catches up on large matrices, but on AMD's CPUs only to the speed of AVX2.
bool is_mkl_as_fast(int64_t smallest_size) {
  static const bool has_avx512 = at::get_cpu_capability() == "AVX512";
  return smallest_size >= 512 && !has_avx512;
}

}  // namespace

bool is_own_product_faster(int64_t rows, int64_t depth, int64_t columns) {
  // MKL and oneDNN are tuned for Intel's CPUs, and have paths of their own for small and for thin matrices.
#ifdef __x86_64__
  return std::min({rows, depth, columns}) >= 16 && rows * depth * columns >= 1 << 22 && !__builtin_cpu_is("intel");
#else
  return false;
#endif
}

at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right, const at::Tensor& bias) {
  const auto has_dense_lines = [](const at::Tensor& matrix) { return matrix.stride(0) == 1 || matrix.stride(1) == 1; };
  if (right.dim() != 2 || is_mkl_as_fast(std::min({left.size(0), right.size(0), right.size(1)})) ||
      left.size(1) != right.size(0) || !is_own_product_faster(left.size(0), left.size(1), right.size(1)) ||
      !suits_simd_kernels({&left, &right, &bias}) || !has_dense_lines(left) || !has_dense_lines(right) ||
      (bias.defined() && (bias.sizes() != at::IntArrayRef{right.size(1)} || !bias.is_contiguous()))) {
    return bias.defined() ? at::addmm(bias, left, right) : left.mm(right);
  }
  at::Tensor result = at::empty({left.size(0), right.size(1)}, left.options());
  simd_kernels()->multiply({.rows = left.size(0),
                            .depth = left.size(1),
                            .columns = right.size(1),
                            .left = {floats_of(left), left.stride(0), left.stride(1)},
                            .right = {floats_of(right), right.stride(0), right.stride(1)},
                            .bias = floats_of(bias),
                            .result = result.data_ptr<float>()});
  return result;
}

}  // namespace hookline
