#pragma once

#include <cstdint>

#include <hookline/optim/kernels/rule.h>

namespace hookline::kernels {

enum class Format : uint8_t { fp32, fp16, bf16 };

/// One parameter's memory and rule.
struct Job {
  Rule rule;
  int64_t size = 0;
  const void* grad = nullptr;
  /// The weight in fp32, in half precision, or both. Where both are there and differ by more than rounding, the model
  /// has written to `half`, and that counts.
  float* full = nullptr;
  void* half = nullptr;
  float grad_factor = 1;
  Format grad_format = Format::fp32;
  Format half_format = Format::fp16;
  /// The chunks of all jobs are numbered in one sequence. `number_chunks` sets this.
  int64_t first_chunk = 0;
};

/// What the first pass finds, and the second obeys.
struct GradNorm {
  double norm;
  float clip;
  bool found_inf;
};

}  // namespace hookline::kernels
