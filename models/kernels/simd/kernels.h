#pragma once

#include <cstdint>

#include <c10/util/FunctionRef.h>

// The files of this folder are compiled once for each instruction set. They work on fp32 memory, and images are
// channels-last. How a sum is split depends on the shapes alone, so the number of threads changes no result.
namespace hookline::simd {

/// One of the two strides is 1.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// result = left right + bias, which is dense. The bias has an element for each column, and may be null.
struct Product {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Matrix left;
  Matrix right;
  const float* bias;
  float* result;
};

/// Up to so many multiplications take less time than waking a thread.
constexpr int64_t kSmallProduct = 1 << 15;

/// A convolution along the height or the width.
struct Axis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

struct Convolution {
  int64_t images;
  int64_t inputs;
  int64_t outputs;
  Axis height;
  Axis width;
};

/// Each overwrites its last argument. The bias may be null.
struct ConvolutionKernels {
  void (*forward)(const Convolution&, const float* input, const float* weight, const float* bias, float* output);
  void (*input_gradient)(const Convolution&, const float* output_grad, const float* weight, float* input_grad);
  void (*weight_gradient)(const Convolution&, const float* output_grad, const float* input, float* weight_grad);
};

enum class Activation : uint8_t { none, relu, relu6 };

/// output = activation((input - mean) scale + bias + residual), with an element of those three for each channel.
struct Normalization {
  int64_t rows;
  int64_t channels;
  Activation activation;
  const float* input;
  const float* mean;
  const float* scale;
  const float* bias;
};

struct NormGradients {
  const float* output_grad;
  /// These two are null without a residual.
  const float* output;
  float* residual_grad;
  /// 1 / sqrt(variance + eps).
  const float* invstd;
  /// Whether the mean and the variance were the batch's own.
  bool is_training;
  /// May be null.
  float* input_grad;
  float* weight_grad;
  float* bias_grad;
};

struct Kernels {
  void (*multiply)(const Product&);
  /// 1 x 1, with a stride of 1 and no padding.
  ConvolutionKernels pointwise;
  /// 3 x 3, with a stride of 1 and a padding up to 2. The weight is outputs x 3 x 3 x inputs.
  ConvolutionKernels winograd;
  /// One filter for each channel. The weight is height x width x channels.
  ConvolutionKernels depthwise;
  /// The variance is the biased one.
  void (*moments)(const float* input, int64_t rows, int64_t channels, float* mean, float* variance);
  /// The residual may be null.
  void (*normalize)(const Normalization&, const float* residual, float* output);
  void (*normalize_backward)(const Normalization&, const NormGradients&);
};

namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

// The rest is compiled once, in tasks.cpp.

int64_t thread_count();
/// Threads take the next task as they finish one.
void run_tasks(int64_t count, c10::function_ref<void(int64_t)> task);

/// A task works in one buffer, and the thread that starts the tasks keeps what they share in the other.
enum class Scratch : uint8_t { of_task, shared };
/// This thread's, aligned to a cache line, and valid until it asks for the same kind again.
float* scratch(Scratch kind, int64_t floats);

/// result = the sum of `count` arrays that follow one another, in their order.
void sum_parts(const float* parts, int64_t count, int64_t size, float* result);

}  // namespace hookline::simd
