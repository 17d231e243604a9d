#pragma once

#include <hookline/optim/kernels/job.h>

namespace hookline::kernels {

/// The two passes over the elements [begin, end) of a job, compiled for one instruction set.
struct CpuKernels {
  double (*sum_squares)(const Job& job, int64_t begin, int64_t end);
  void (*update)(const Job& job, int64_t begin, int64_t end, float clip);
};

/// SSE2 on x86-64, and NEON on 64-bit Arm, where every CPU has it.
extern const CpuKernels baseline_kernels;
extern const CpuKernels avx2_kernels;
extern const CpuKernels avx512_kernels;

}  // namespace hookline::kernels
