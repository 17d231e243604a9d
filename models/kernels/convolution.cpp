#include <hookline/models/kernels/convolution.h>

#include <torch/csrc/autograd/custom_function.h>

#include <hookline/models/kernels/choice.h>
#include <hookline/models/kernels/matmul.h>

namespace hookline {
namespace {

constexpr at::MemoryFormat kChannelsLast = at::MemoryFormat::ChannelsLast;

simd::Convolution shape_of(const at::Tensor& input, const at::Tensor& weight, const ConvGeometry& geometry) {
  const auto axis = [&](int i) {
    const auto& [stride, padding, dilation, groups] = geometry;
    const int64_t room = input.size(2 + i) + 2 * padding[i] - dilation[i] * (weight.size(2 + i) - 1);
    return simd::Axis{input.size(2 + i), (room + stride[i] - 1) / stride[i], weight.size(2 + i), stride[i], padding[i],
                      dilation[i]};
  };
  return {input.size(0), input.size(1), weight.size(0), axis(0), axis(1)};
}

/// That of LibTorch's results, on which a later `view` may depend.
at::MemoryFormat format_of_results(const at::Tensor& input, const at::Tensor& weight) {
  return weight.suggest_memory_format() == kChannelsLast ? kChannelsLast : input.suggest_memory_format();
}

struct Convolve : torch::autograd::Function<Convolve> {
  static const simd::ConvolutionKernels& kernels_for(const at::Tensor& weight, const ConvGeometry& geometry) {
    if (geometry.groups > 1) return simd_kernels()->depthwise;
    return weight.size(2) == 1 ? simd_kernels()->pointwise : simd_kernels()->winograd;
  }

  static at::Tensor laid_out_for_kernels(const at::Tensor& weight, const ConvGeometry& geometry) {
    return geometry.groups == 1 ? weight.contiguous(kChannelsLast)
                                : weight.permute({2, 3, 0, 1}).contiguous().permute({2, 3, 0, 1});
  }

  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                            const ConvGeometry& geometry) {
    context->save_for_backward({input, weight});
    context->saved_data = {{"stride", geometry.stride},
                           {"padding", geometry.padding},
                           {"dilation", geometry.dilation},
                           {"groups", geometry.groups},
                           {"has_bias", bias.has_value()}};
    const simd::Convolution shape = shape_of(input, weight, geometry);
    const at::Tensor output = at::empty({shape.images, shape.outputs, shape.height.output, shape.width.output},
                                        input.options(), kChannelsLast);
    kernels_for(weight, geometry)
        .forward(shape, floats_of(input.contiguous(kChannelsLast)), floats_of(laid_out_for_kernels(weight, geometry)),
                 bias ? floats_of(bias->contiguous()) : nullptr, output.data_ptr<float>());
    return output.contiguous(format_of_results(input, weight));
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& incoming) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor& weight = saved[1];
    const auto& options = context->saved_data;
    const auto pair = [&](const char* name) { return options.at(name).to<std::array<int64_t, 2>>(); };
    const ConvGeometry geometry{pair("stride"), pair("padding"), pair("dilation"), options.at("groups").toInt()};
    const auto& [stride, padding, dilation, groups] = geometry;
    const std::array wanted{context->needs_input_grad(0), context->needs_input_grad(1),
                            options.at("has_bias").toBool() && context->needs_input_grad(2)};
    torch::autograd::variable_list gradients(4);
    if (c10::GradMode::is_enabled() || !suits_simd_kernels({incoming.data()})) {  // As for a second derivative.
      std::tie(gradients[0], gradients[1], gradients[2]) =
          at::convolution_backward(incoming[0], input, weight, weight.size(0), stride, padding, dilation,
                                   /*transposed=*/false, {0, 0}, groups, wanted);
      return gradients;
    }

    const simd::Convolution shape = shape_of(input, weight, geometry);
    const at::Tensor output_grad = incoming[0].contiguous(kChannelsLast);
    const at::Tensor filters = laid_out_for_kernels(weight, geometry);
    if (wanted[1]) {
      gradients[1] = at::empty_like(filters);
      kernels_for(weight, geometry)
          .weight_gradient(shape, floats_of(output_grad), floats_of(input.contiguous(kChannelsLast)),
                           gradients[1].data_ptr<float>());
    }
    if (wanted[0]) {
      const at::Tensor input_grad = at::empty(input.sizes(), input.options(), kChannelsLast);
      kernels_for(weight, geometry)
          .input_gradient(shape, floats_of(output_grad), floats_of(filters), input_grad.data_ptr<float>());
      gradients[0] = input_grad.contiguous(format_of_results(input, weight));
    }
    if (wanted[2]) gradients[2] = output_grad.sum({0, 2, 3});
    return gradients;
  }
};

bool is_ours_faster(const simd::Convolution& shape, int64_t groups, bool is_channels_last) {
  const auto is_dense = [&](int64_t kernel) {
    return std::ranges::all_of(std::array{shape.height, shape.width}, [=](const simd::Axis& axis) {
      return axis.kernel == kernel && axis.stride == 1 && axis.dilation == 1 && axis.padding < kernel &&
             axis.output >= kernel;
    });
  };
  // Fewer channels leave vectors half empty, and Winograd's transforms would cost what its products save.
  if (std::min(shape.inputs, shape.outputs) < 16) return false;
  if (groups == 1 && is_dense(3)) return true;
  if (!is_channels_last) return false;  // Only Winograd's gain pays for changing the layout.
  if (groups > 1) return groups == shape.inputs && groups == shape.outputs;
  return is_dense(1) &&
         is_own_product_faster(shape.images * shape.height.input * shape.width.input, shape.inputs, shape.outputs);
}

}  // namespace

at::Tensor try_conv2d(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                      const ConvGeometry& geometry) {
  const auto& [stride, padding, dilation, groups] = geometry;
  if (!suits_simd_kernels({&input, &weight, &bias}) || input.dim() != 4 || weight.dim() != 4 ||
      weight.size(1) * groups != input.size(1) || (bias.defined() && bias.sizes() != weight.sizes().slice(0, 1)) ||
      std::min({stride[0], stride[1], dilation[0], dilation[1], padding[0] + 1, padding[1] + 1}) < 1)
    return {};
  const simd::Convolution shape = shape_of(input, weight, geometry);
  if (std::min(shape.height.output, shape.width.output) < 1 ||
      !is_ours_faster(shape, groups, input.suggest_memory_format() == kChannelsLast))
    return {};
  return Convolve::apply(input, weight, bias.defined() ? std::optional(bias) : std::nullopt, geometry);
}

}  // namespace hookline
