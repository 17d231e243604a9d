#pragma once

#include <hookline/models/kernels/simd/vector.h>

// The members of Kernels, where they are described.
namespace hookline::simd::HOOKLINE_ISA {

void multiply(const Product& product);

void winograd(const Convolution& shape, const float* input, const float* weight, const float* bias, float* output);
void winograd_input_gradient(const Convolution& shape, const float* output_grad, const float* weight,
                             float* input_grad);
void winograd_weight_gradient(const Convolution& shape, const float* output_grad, const float* input,
                              float* weight_grad);

void depthwise(const Convolution& shape, const float* input, const float* weight, const float* bias, float* output);
void depthwise_input_gradient(const Convolution& shape, const float* output_grad, const float* weight,
                              float* input_grad);
void depthwise_weight_gradient(const Convolution& shape, const float* output_grad, const float* input,
                               float* weight_grad);

void moments(const float* input, int64_t rows, int64_t channels, float* mean, float* variance);
void normalize(const Normalization& norm, const float* residual, float* output);
void normalize_backward(const Normalization& norm, const NormGradients& gradients);

}  // namespace hookline::simd::HOOKLINE_ISA
