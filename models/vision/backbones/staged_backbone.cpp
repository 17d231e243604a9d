#include <hookline/models/vision/backbones/staged_backbone.h>

#include <algorithm>

#include <torch/nn/modules/batchnorm.h>

namespace hookline {

void require_images(const at::Tensor& images, int64_t channels, bool has_in_channels) {
  if (images.dim() != 4 || images.size(1) != channels) {
    throw Error(concat("the backbone takes batches of N x ", channels, " x H x W, got ", images.sizes(),
                       "; end the pipeline with ImageToTensor or PackInputs, and ",
                       has_in_channels ? "set the backbone's in_channels to the images' channels"
                                       : "load the images in colour, with color_type \"color\""));
  }
}

void evaluate_batch_norms(const torch::nn::Module& owner) {
  for (const std::shared_ptr<torch::nn::Module>& module : owner.modules(/*include_self=*/false)) {
    if (module->as<torch::nn::BatchNorm2d>() != nullptr) module->eval();
  }
}

StagedBackbone::Options::Options(const Config& config, const Value& usual_init)
    : initializer(config, usual_init),
      frozen_stages(config.get("frozen_stages", -1)),
      norm_eval(config.get("norm_eval", false)),
      with_cp(config.get("with_cp", false)),
      classes(config.get("num_classes", 0) > 0 ? read_count(config, "num_classes") : 0) {
  config.section("conv_cfg").choice("type", {"Conv2d", "Conv"});
}

StagedBackbone::StagedBackbone(const Options& options, int64_t channels)
    : Backbone(options.initializer),
      channels_(channels),
      classes_(options.classes),
      norm_eval_(options.norm_eval),
      has_in_channels_(options.has_in_channels) {}

std::vector<at::Tensor> StagedBackbone::forward_stages(const at::Tensor& images) {
  require_images(images, channels_, has_in_channels_);
  std::vector<at::Tensor> stages;
  at::Tensor x = images;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (outputs_.contains(i)) stages.push_back(x);
    x = layers_[i](x);
  }
  stages.push_back(x);
  return stages;
}

void StagedBackbone::end_stage(int stage, const OutIndices& out_indices) {
  if (out_indices.stages.contains(stage)) outputs_.insert(layers_.size());
}

void StagedBackbone::train(bool is_on) {
  Backbone::train(is_on);
  for (Module* module : frozen_) module->eval();
  if (norm_eval_) evaluate_batch_norms(*this);
}

void StagedBackbone::append(Layer layer) {
  if (layer) layers_.push_back(std::move(layer));
}

void StagedBackbone::freeze_so_far() {
  for (at::Tensor& parameter : parameters(/*recurse=*/false)) parameter.set_requires_grad(false);
  for (const std::shared_ptr<Module>& child : children()) freeze(*child);
}

void StagedBackbone::freeze(Module& module) {
  for (at::Tensor& parameter : module.parameters()) parameter.set_requires_grad(false);
  module.eval();
  if (std::ranges::count(frozen_, &module) == 0) frozen_.push_back(&module);
}

OutIndices::OutIndices(const Config& config, int count) {
  auto indices = config.get<std::vector<int>>("out_indices", {count - 1});
  for (int& index : indices) index += index < 0 ? count : 0;
  const bool is_sound = !indices.empty() && std::ranges::min(indices) >= 0 && std::ranges::max(indices) < count;
  config.require(is_sound, "out_indices", concat("must name stages from 0 to ", count - 1));
  if (is_sound) stages = {indices.begin(), indices.end()};
}

}  // namespace hookline
