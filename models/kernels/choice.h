#pragma once

#include <initializer_list>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>
#include <hookline/models/cpu_kernels.h>
#include <hookline/models/kernels/simd/kernels.h>

// Whose kernel runs follows from the CPU and the arguments, and never from a timing, so that a resume stays exact.
namespace hookline {

/// Those for the instruction set that LibTorch has chosen, which ATEN_CPU_CAPABILITY can lower. Null without AVX2.
HOOKLINE_API const simd::Kernels* simd_kernels();

/// Whether they are on, and every tensor that is defined is a plain fp32 one on the CPU, with some elements.
bool suits_simd_kernels(std::initializer_list<const at::Tensor*> tensors);

/// Null for an undefined tensor.
inline const float* floats_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}

}  // namespace hookline
