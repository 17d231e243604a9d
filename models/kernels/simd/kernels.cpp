#include <hookline/models/kernels/simd/algorithms.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

// A 1 x 1 convolution is a linear layer for each pixel.

int64_t pixels_of(const Convolution& shape) { return shape.images * shape.height.input * shape.width.input; }

void pointwise(const Convolution& shape, const float* input, const float* weight, const float* bias, float* output) {
  multiply({pixels_of(shape),
            shape.inputs,
            shape.outputs,
            {input, shape.inputs, 1},
            {weight, 1, shape.inputs},
            bias,
            output});
}

void pointwise_input_gradient(const Convolution& shape, const float* output_grad, const float* weight,
                              float* input_grad) {
  multiply({pixels_of(shape),
            shape.outputs,
            shape.inputs,
            {output_grad, shape.outputs, 1},
            {weight, shape.inputs, 1},
            nullptr,
            input_grad});
}

void pointwise_weight_gradient(const Convolution& shape, const float* output_grad, const float* input,
                               float* weight_grad) {
  multiply({shape.outputs,
            pixels_of(shape),
            shape.inputs,
            {output_grad, 1, shape.outputs},
            {input, shape.inputs, 1},
            nullptr,
            weight_grad});
}

}  // namespace

const Kernels kKernels{multiply,
                       {pointwise, pointwise_input_gradient, pointwise_weight_gradient},
                       {winograd, winograd_input_gradient, winograd_weight_gradient},
                       {depthwise, depthwise_input_gradient, depthwise_weight_gradient},
                       moments,
                       normalize,
                       normalize_backward};

}  // namespace hookline::simd::HOOKLINE_ISA
