#include <hookline/parallel/module_kind.h>

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/instancenorm.h>
#include <torch/nn/modules/normalization.h>

#include <hookline/parallel/placeholder_module.h>

namespace hookline {
namespace {

namespace nn = torch::nn;

template <class... Types>
bool is_one_of(const nn::Module& module) {
  return ((module.as<Types>() != nullptr) || ...);
}

}  // namespace

bool is_conv2d(const nn::Module& module) {
  const auto* placeholder = module.as<PlaceholderModule>();
  return placeholder != nullptr ? placeholder->is_conv2d : module.as<nn::Conv2d>() != nullptr;
}

ModuleKind kind_of(const nn::Module& module) {
  if (const auto* placeholder = module.as<PlaceholderModule>()) return placeholder->kind;
  if (is_one_of<nn::BatchNorm1d, nn::BatchNorm2d, nn::BatchNorm3d>(module)) return ModuleKind::batch_norm;
  if (is_one_of<nn::LayerNorm, nn::GroupNorm, nn::InstanceNorm1d, nn::InstanceNorm2d, nn::InstanceNorm3d>(module)) {
    return ModuleKind::other_norm;
  }
  const auto* conv = module.as<nn::Conv2d>();
  const bool is_depthwise = conv != nullptr && conv->options.in_channels() == conv->options.groups();
  return is_depthwise ? ModuleKind::depthwise_conv : ModuleKind::other;
}

}  // namespace hookline
