#include <hookline/models/layers.h>

#include <numeric>

#include <ATen/autocast_mode.h>
#include <torch/nn/init.h>
#include <torch/nn/modules.h>

#include <hookline/core/block.h>
#include <hookline/models/kernels/convolution.h>
#include <hookline/models/kernels/linear.h>
#include <hookline/models/kernels/tanh.h>
#include <hookline/models/recompute.h>
#include <hookline/parallel/sync_batch_norm.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

template <class Module>
Layer add_module(nn::Module& owner, const std::string& name, const std::shared_ptr<Module>& module,
                 bool is_trained = true) {
  for (at::Tensor& parameter : module->parameters()) parameter.set_requires_grad(is_trained);
  owner.register_module(name, module);
  if constexpr (std::is_same_v<Module, nn::BatchNorm2dImpl>) {
    return batch_norm_layer(module);
  } else {
    return [module](const at::Tensor& x) { return module->forward(x); };
  }
}

template <class BatchNorm>
std::shared_ptr<BatchNorm> make_batch_norm(const Norm& norm, int64_t channels) {
  const auto options = nn::BatchNormOptions(channels).eps(norm.eps).momentum(norm.momentum).affine(norm.is_affine);
  if (norm.type == "SyncBN") return std::make_shared<SyncBatchNorm<BatchNorm>>(options);
  return std::make_shared<BatchNorm>(options);
}

}  // namespace

nn::Module& add_group(nn::Module& owner, const std::string& name) {
  return *owner.register_module(name, std::make_shared<nn::Module>("Group"));
}

Layer add_conv(nn::Module& owner, const std::string& name, const ConvShape& shape) {
  // oneDNN's backward pass of a strided 1x1 convolution writes out of bounds on narrow channels-last inputs.
  if (shape.kernel == 1 && shape.stride > 1 && shape.inputs % 16 != 0) {
    const Layer thin_out = [step = shape.stride](const at::Tensor& x) {
      return x.slice(2, 0, {}, step).slice(3, 0, {}, step);
    };
    return chain(
        {thin_out, add_conv(owner, name, {shape.inputs, shape.outputs, 1, 1, 1, shape.groups, shape.has_bias})});
  }
  const int64_t padding = shape.kernel / 2 * shape.dilation;
  const auto held = owner.register_module(
      name, std::make_shared<nn::Conv2dImpl>(nn::Conv2dOptions(shape.inputs, shape.outputs, shape.kernel)
                                                 .stride(shape.stride)
                                                 .padding(padding)
                                                 .dilation(shape.dilation)
                                                 .groups(shape.groups)
                                                 .bias(shape.has_bias)));
  const ConvGeometry geometry{
      {shape.stride, shape.stride}, {padding, padding}, {shape.dilation, shape.dilation}, shape.groups};
  return [held, geometry](const at::Tensor& x) {
    const at::Tensor ours = try_conv2d(x, held->weight, held->bias, geometry);
    return ours.defined() ? ours : held->forward(x);
  };
}

Layer add_linear(nn::Module& owner, const std::string& name, int64_t inputs, int64_t outputs, bool has_bias) {
  const auto held = owner.register_module(name, nn::Linear(nn::LinearOptions(inputs, outputs).bias(has_bias)));
  return [held](const at::Tensor& x) { return linear(x, held->weight, held->bias); };
}

Norm::Norm(const Config& config, const std::vector<std::string>& types, double usual_eps)
    : type(config.choice("type", types)),
      eps(read_number(config, "eps", usual_eps)),
      is_affine(config.get(type == "LN" ? "elementwise_affine" : "affine", !type.starts_with("IN"))),
      is_trained(config.get("requires_grad", true)),
      is_flat(types.front() == "BN1d"),
      groups_place(config.locate("num_groups")) {
  config.require(eps > 0, "eps", "must be above 0");
  if (type == "GN") groups = read_count(config, "num_groups");
  if (contains(type, "BN")) momentum = config.get("momentum", momentum);
  config.require(momentum >= 0 && momentum <= 1, "momentum", "must be from 0 to 1");
}

std::string Norm::name(std::string_view number) const {
  return concat(contains(type, "BN") ? "bn" : to_lower(type.substr(0, 2)), number);
}

Layer Norm::add_to(nn::Module& owner, const std::string& child, int64_t channels) const {
  const auto add = [&](const auto& module) { return add_module(owner, child, module, is_trained); };
  if (type == "LN")
    return add(
        std::make_shared<nn::LayerNormImpl>(nn::LayerNormOptions({channels}).eps(eps).elementwise_affine(is_affine)));
  if (type.starts_with("IN"))
    return add(std::make_shared<nn::InstanceNorm2dImpl>(nn::InstanceNormOptions(channels).eps(eps).affine(is_affine)));
  if (channels % groups != 0) {
    groups_place.fail("must divide the channels of every layer, and one has ", channels,
                      "; lower it to a divisor such as ", std::gcd(channels, groups), " (got ", groups, ")");
  }
  if (type == "GN")
    return add(std::make_shared<nn::GroupNormImpl>(nn::GroupNormOptions(groups, channels).eps(eps).affine(is_affine)));
  return is_flat ? add(make_batch_norm<nn::BatchNorm1dImpl>(*this, channels))
                 : add(make_batch_norm<nn::BatchNorm2dImpl>(*this, channels));
}

Norm read_image_norm(const Config& config) {
  return {config.section("norm_cfg"), {"BN", "BN2d", "SyncBN", "GN", "IN", "IN2d"}};
}

Layer read_activation(const Config& config, const char* usual) {
  const std::string type = config.with_default("type", usual)
                               .choice("type", {"ReLU", "ReLU6", "LeakyReLU", "Tanh", "Sigmoid", "GELU", "QuickGELU",
                                                "SiLU", "Swish", "HSwish"});
  if (type == "Tanh") return fast_tanh;
  if (type == "Sigmoid") return [](const at::Tensor& x) { return x.sigmoid(); };
  if (type == "GELU") return [](const at::Tensor& x) { return at::gelu(x); };
  if (type == "QuickGELU") return [](const at::Tensor& x) { return x * (1.702 * x).sigmoid(); };
  const bool in_place = config.get("inplace", true);
  if (type == "ReLU") return relu_layer(in_place);
  if (type == "LeakyReLU") {
    const double slope = read_number(config, "negative_slope", 0.01);
    return [=](at::Tensor x) { return in_place && slope >= 0 ? at::leaky_relu_(x, slope) : at::leaky_relu(x, slope); };
  }
  // The gradients of these need the input, so working in place would only add a copy.
  if (type == "ReLU6") return relu6_layer();
  if (type == "HSwish") return [](const at::Tensor& x) { return at::hardswish(x); };
  return [](const at::Tensor& x) { return at::silu(x); };
}

Layer add_conv_module(nn::Module& owner, const std::string& name, const ConvShape& shape, const Norm* norm,
                      const Layer& activation) {
  nn::Module& group = add_group(owner, name);
  const Layer conv = add_conv(group, "conv", shape);
  const std::vector<at::Tensor> parameters = group.parameters();
  nn::init::kaiming_normal_(parameters.front(), 0, torch::kFanOut, torch::kReLU);
  if (shape.has_bias) nn::init::zeros_(parameters.back());
  return chain({conv, norm != nullptr ? norm->add_to(group, norm->name(), shape.outputs) : nullptr, activation});
}

ConvStyle::ConvStyle(const Config& config, bool has_norm_by_default) {
  config.section("conv_cfg").choice("type", {"Conv2d", "Conv"});
  const auto is_wanted = [&](const char* key, bool by_default) {
    const bool is_given = std::ranges::count(config.keys(), key) > 0;
    return config.is_probe() || (is_given ? config.get_optional<Config>(key).has_value() : by_default);
  };
  if (is_wanted("norm_cfg", has_norm_by_default)) norm = read_image_norm(config);
  if (is_wanted("act_cfg", true)) activation = read_activation(config.section("act_cfg"), "ReLU");
}

Layer ConvStyle::add_to(nn::Module& owner, const std::string& name, ConvShape shape) const {
  shape.has_bias = !norm;
  return add_conv_module(owner, name, shape, norm ? &*norm : nullptr, activation);
}

at::Tensor resize_bilinear(const at::Tensor& maps, at::IntArrayRef size, bool align_corners) {
  return maps.sizes().slice(2) == size ? maps : at::upsample_bilinear2d(maps, size, align_corners);
}

Layer dropout(const nn::Module& owner, double rate) {
  if (rate == 0) return nullptr;
  return [&owner, rate](const at::Tensor& x) { return at::dropout(x, rate, owner.is_training()); };
}

Layer drop_path(const nn::Module& owner, double rate) {
  if (rate == 0) return nullptr;
  return [&owner, rate](const at::Tensor& x) {
    if (!owner.is_training()) return x;
    std::vector<int64_t> shape(x.dim(), 1);
    shape.front() = x.size(0);
    return x * at::rand(shape, x.options().dtype(c10::promoteTypes(x.scalar_type(), at::kFloat)))
                   .add_(1 - rate)
                   .floor_()
                   .div_(1 - rate)
                   .to(x.scalar_type());
  };
}

Layer as_block(nn::Module& owner, Layer body, bool recomputes) {
  return
      [&owner, recomputes, body = std::move(body), block = mark_block(owner, owner.parameters())](const at::Tensor& x) {
        const BlockScope scope(*block);
        return recomputes ? recompute_in_backward(owner, body, x) : body(x);
      };
}

at::Tensor average_positions(const at::Tensor& features) {
  if (features.dim() == 4) return at::adaptive_avg_pool2d(features, {1, 1}).flatten(1);
  return features.dim() <= 2 ? features : features.flatten(2).mean(2);
}

int64_t round_channels(double channels) {
  const int64_t nearest = std::max<int64_t>(static_cast<int64_t>(channels + 4) / 8 * 8, 8);
  return static_cast<double>(nearest) < 0.9 * channels ? nearest + 8 : nearest;
}

at::Tensor as_float(const at::Tensor& data) {
  const bool stays =
      c10::isReducedFloatingType(data.scalar_type()) && at::autocast::is_autocast_enabled(data.device().type());
  return stays ? data : data.to(at::kFloat);
}

}  // namespace hookline
