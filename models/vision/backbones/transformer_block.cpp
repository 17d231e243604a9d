#include <hookline/models/vision/backbones/transformer_block.h>

#include <ATen/ATen.h>

namespace hookline {
namespace {

using Module = torch::nn::Module;

/// From N x tokens x (query, key, value) to N x tokens x width. LibTorch chooses a fused kernel where it has one.
Layer fused_attention(const Module& owner, int64_t heads, double drop_rate) {
  return [&owner, heads, drop_rate](const at::Tensor& packed) {
    const std::vector<at::Tensor> parts = packed.unflatten(2, {3, heads, -1}).unbind(2);
    return at::scaled_dot_product_attention(parts[0].transpose(1, 2), parts[1].transpose(1, 2),
                                            parts[2].transpose(1, 2), {}, owner.is_training() ? drop_rate : 0)
        .transpose(1, 2)
        .flatten(2);
  };
}

at::Tensor hydra_attention(const at::Tensor& packed) {
  const std::vector<at::Tensor> parts = packed.chunk(3, 2);
  const auto unit = [](const at::Tensor& x) { return x / x.norm(2, -1, /*keepdim=*/true); };
  return unit(parts[0]) * (unit(parts[1]) * parts[2]).sum(1, /*keepdim=*/true);
}

Layer add_scale(Module& owner, const std::string& name, int64_t width, double start) {
  return [scale = owner.register_parameter(name, at::full({width}, start))](const at::Tensor& x) { return x * scale; };
}

}  // namespace

Layer TransformerBlock::add_to(Module& owner) const {
  const auto add_layer_scale = [&](Module& branch, const char* number) -> Layer {
    if (layer_scale == 0) return nullptr;
    if (has_flat_names) return add_scale(owner, concat("gamma_", number), width, layer_scale);
    return add_scale(add_group(branch, concat("gamma", number)), "weight", width, layer_scale);
  };
  const Layer drop = dropout(owner, drop_rate);

  const Layer first_norm = norm.add_to(owner, has_flat_names ? "norm1" : "ln1", width);
  Module& attention = add_group(owner, "attn");
  const Layer attend = chain({first_norm, add_linear(attention, "qkv", width, 3 * width, has_qkv_bias),
                              is_hydra ? hydra_attention : fused_attention(owner, heads, attention_drop_rate),
                              add_linear(attention, "proj", width, width), drop, add_layer_scale(attention, "1"),
                              drop_path(owner, drop_path_rate)});

  const Layer second_norm = norm.add_to(owner, has_flat_names ? "norm2" : "ln2", width);
  Module& network = add_group(owner, has_flat_names ? "mlp" : "ffn");
  Module& layers = has_flat_names ? network : add_group(network, "layers");
  const Layer feed = chain({reuses_first_norm ? first_norm : second_norm,
                            has_flat_names ? add_linear(layers, "fc1", width, hidden)
                                           : add_linear(add_group(layers, "0"), "0", width, hidden),
                            activation, drop, add_linear(layers, has_flat_names ? "fc2" : "1", hidden, width), drop,
                            add_layer_scale(network, "2"), drop_path(owner, drop_path_rate)});

  return [attend, feed](const at::Tensor& tokens) {
    const at::Tensor attended = tokens + attend(tokens);
    return attended + feed(attended);
  };
}

}  // namespace hookline
