#include <hookline/models/kernels/matmul.h>

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Version.h>

#include <hookline/models/kernels/choice.h>

namespace hookline {
namespace {

/// MKL catches up on large matrices, but on AMD's CPUs only to the speed of AVX2.
bool is_mkl_as_fast(int64_t rows, int64_t depth, int64_t columns) {
  static const bool has_avx512 = at::get_cpu_capability() == "AVX512";
  return std::min({rows, depth, columns}) >= 512 && !has_avx512;
}

/// Here LibTorch takes longer to check, broadcast and dispatch than any kernel takes for the arithmetic.
bool is_small(int64_t rows, int64_t depth, int64_t columns) {
  return std::max({rows, depth, columns}) <= 128 && rows * depth * columns <= simd::kSmallProduct;
}

bool has_dense_lines(const at::Tensor& matrix) {
  return matrix.dim() == 2 && (matrix.stride(0) == 1 || matrix.stride(1) == 1);
}

simd::Matrix as_matrix(const at::Tensor& matrix, bool transposes) {
  return {floats_of(matrix), matrix.stride(transposes ? 1 : 0), matrix.stride(transposes ? 0 : 1)};
}

}  // namespace

bool is_own_product_faster(int64_t rows, int64_t depth, int64_t columns) {
  // MKL and oneDNN are tuned for Intel's CPUs, and have paths of their own for middling and for thin matrices.
#ifdef __x86_64__
  return std::min({rows, depth, columns}) >= 16 && rows * depth * columns >= 1 << 22 && !__builtin_cpu_is("intel");
#else
  return false;
#endif
}

at::Tensor matrix_product(const at::Tensor& left, const at::Tensor& right, Transposed transposed,
                          const at::Tensor& bias) {
  const bool transposes_left = transposed == Transposed::left;
  const bool transposes_right = transposed == Transposed::right;
  const auto by_libtorch = [&] {
    const at::Tensor first = transposes_left ? left.t() : left;
    const at::Tensor second = transposes_right ? right.t() : right;
    return bias.defined() ? at::addmm(bias, first, second) : first.mm(second);
  };
  if (!suits_simd_kernels({&left, &right, &bias}) || !has_dense_lines(left) || !has_dense_lines(right))
    return by_libtorch();
  const int64_t rows = left.size(transposes_left ? 1 : 0);
  const int64_t depth = left.size(transposes_left ? 0 : 1);
  const int64_t columns = right.size(transposes_right ? 0 : 1);
  const bool is_faster = is_small(rows, depth, columns) ||
                         (is_own_product_faster(rows, depth, columns) && !is_mkl_as_fast(rows, depth, columns));
  if (!is_faster || depth != right.size(transposes_right ? 1 : 0) ||
      (bias.defined() && (bias.sizes() != at::IntArrayRef{columns} || !bias.is_contiguous()))) {
    return by_libtorch();
  }
  at::Tensor result = at::detail::empty_cpu({rows, columns}, at::kFloat);
  simd_kernels()->multiply({.rows = rows,
                            .depth = depth,
                            .columns = columns,
                            .left = as_matrix(left, transposes_left),
                            .right = as_matrix(right, transposes_right),
                            .bias = floats_of(bias),
                            .result = result.data_ptr<float>()});
  return result;
}

at::Tensor sum_of_rows(const at::Tensor& matrix) {
  if (!suits_simd_kernels({&matrix}) || !matrix.is_contiguous() || !is_small(1, matrix.size(0), matrix.size(1)))
    return matrix.sum(0);
  at::Tensor sum = at::detail::empty_cpu({matrix.size(1)}, at::kFloat);
  simd::sum_parts(floats_of(matrix), matrix.size(0), matrix.size(1), sum.data_ptr<float>());
  return sum;
}

}  // namespace hookline
