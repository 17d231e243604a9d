#include <hookline/models/kernels/batch_norm.h>

#include <torch/csrc/autograd/custom_function.h>

#include <hookline/models/kernels/choice.h>
#include <hookline/parallel/sync_batch_norm.h>

namespace hookline {
namespace {

at::Tensor channels_last(const at::Tensor& images) { return images.contiguous(at::MemoryFormat::ChannelsLast); }

/// The rows of one tensor, which a backward pass keeps.
enum ChannelValues : uint8_t { kMean, kVariance, kInvstd, kScale, kShift, kChannelValues };

/// Also moves the running statistics.
at::Tensor channel_values(const at::Tensor& input, const BatchNormCall& call) {
  const int64_t channels = input.size(1);
  const int64_t rows = input.numel() / channels;
  at::Tensor table = at::empty({kChannelValues, channels}, input.options());
  auto values = table.accessor<float, 2>();
  if (call.is_training)
    simd_kernels()->moments(floats_of(input), rows, channels, values[kMean].data(), values[kVariance].data());
  const auto go_through = [&](const at::Tensor& running, ChannelValues row, double correction) {
    float* each = running.defined() ? running.data_ptr<float>() : nullptr;
    for (int64_t i = 0; each != nullptr && i < channels; ++i) {
      if (call.is_training) {
        each[i] = static_cast<float>(call.momentum * correction * values[row][i] + (1 - call.momentum) * each[i]);
      } else {
        values[row][i] = each[i];
      }
    }
  };
  go_through(call.running_mean, kMean, 1);
  go_through(call.running_var, kVariance,
             call.is_training ? static_cast<double>(rows) / static_cast<double>(rows - 1) : 1);
  const float* weight = floats_of(call.weight);
  const float* bias = floats_of(call.bias);
  for (int64_t i = 0; i < channels; ++i) {
    values[kInvstd][i] = static_cast<float>(1 / std::sqrt(values[kVariance][i] + call.eps));
    values[kScale][i] = weight[i] * values[kInvstd][i];
    values[kShift][i] = bias[i];
  }
  return table;
}

simd::Normalization normalization_of(const at::Tensor& input, const at::Tensor& table, simd::Activation activation) {
  const auto values = table.accessor<const float, 2>();
  return {input.numel() / input.size(1), input.size(1),         activation,           floats_of(input),
          values[kMean].data(),          values[kScale].data(), values[kShift].data()};
}

struct FusedBatchNorm : torch::autograd::Function<FusedBatchNorm> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& weight, const at::Tensor& /*bias*/,
                            const std::optional<at::Tensor>& residual, const BatchNormCall& call) {
    const at::Tensor table = channel_values(input, call);
    at::Tensor output = at::empty_like(input);
    simd_kernels()->normalize(normalization_of(input, table, call.activation),
                              residual ? floats_of(channels_last(*residual)) : nullptr, output.data_ptr<float>());
    // Without an activation, a later layer may overwrite the output.
    context->save_for_backward(
        {input, weight, table, call.activation != simd::Activation::none ? output : at::Tensor()});
    context->saved_data = {{"activation", static_cast<int64_t>(call.activation)},
                           {"has_residual", residual.has_value()},
                           {"is_training", call.is_training},
                           {"eps", call.eps}};
    return output;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& incoming) {
    const torch::autograd::variable_list saved = context->get_saved_variables();
    const auto& [input, weight, table, output] = std::tie(saved[0], saved[1], saved[2], saved[3]);
    const auto& options = context->saved_data;
    const auto activation = static_cast<simd::Activation>(options.at("activation").toInt());
    const bool has_residual = options.at("has_residual").toBool();
    const bool is_training = options.at("is_training").toBool();
    torch::autograd::variable_list gradients(5);
    if (c10::GradMode::is_enabled() || !suits_simd_kernels({incoming.data()})) {  // As for a second derivative.
      const double top = activation == simd::Activation::relu6 ? 6 : INFINITY;
      const at::Tensor inner = output.defined() ? at::hardtanh_backward(incoming[0], output, 0, top) : incoming[0];
      std::tie(gradients[0], gradients[1], gradients[2]) =
          at::native_batch_norm_backward(inner, input, weight, table[kMean], table[kVariance], table[kMean],
                                         table[kInvstd], is_training, options.at("eps").toDouble(), {true, true, true});
      if (has_residual) gradients[3] = inner;
      return gradients;
    }

    const at::Tensor output_grad = channels_last(incoming[0]);
    const bool masks_residual = has_residual && output.defined();
    if (context->needs_input_grad(0)) gradients[0] = at::empty_like(input);
    gradients[1] = at::empty({input.size(1)}, input.options());
    gradients[2] = at::empty_like(gradients[1]);
    if (has_residual) gradients[3] = masks_residual ? at::empty_like(input) : output_grad;
    simd_kernels()->normalize_backward(normalization_of(input, table, activation),
                                       {.output_grad = floats_of(output_grad),
                                        .output = masks_residual ? floats_of(output) : nullptr,
                                        .residual_grad = masks_residual ? gradients[3].data_ptr<float>() : nullptr,
                                        .invstd = floats_of(table[kInvstd]),
                                        .is_training = is_training,
                                        .input_grad = gradients[0].defined() ? gradients[0].data_ptr<float>() : nullptr,
                                        .weight_grad = gradients[1].data_ptr<float>(),
                                        .bias_grad = gradients[2].data_ptr<float>()});
    return gradients;
  }
};

}  // namespace

at::Tensor try_batch_norm(const at::Tensor& input, const BatchNormCall& call) {
  if (!suits_simd_kernels({&input, &call.weight, &call.bias, &call.running_mean, &call.running_var, &call.residual}) ||
      input.dim() != 4 || !input.is_contiguous(at::MemoryFormat::ChannelsLast) || input.size(1) < 16)
    return {};
  const auto is_per_channel = [&](const at::Tensor& values) {
    return values.defined() && values.sizes() == input.sizes().slice(1, 1) && values.is_contiguous();
  };
  const bool has_statistics = is_per_channel(call.running_mean) && is_per_channel(call.running_var);
  const bool needs_none = call.is_training && !call.running_mean.defined() && !call.running_var.defined();
  if (!is_per_channel(call.weight) || !is_per_channel(call.bias) || !(has_statistics || needs_none) ||
      (call.residual.defined() && call.residual.sizes() != input.sizes()) ||
      (call.is_training && (input.numel() == input.size(1) || is_synchronized(call.weight))))
    return {};
  return FusedBatchNorm::apply(input, call.weight, call.bias,
                               call.residual.defined() ? std::optional(call.residual) : std::nullopt, call);
}

}  // namespace hookline
