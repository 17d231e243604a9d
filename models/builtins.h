#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what the file of that name holds.
void add_decode_heads(Registry<DecodeHead>& registry);
void add_decode_losses(Registry<DecodeLoss>& registry);
void add_encoder_decoder(Registry<Model>& registry);
void add_exported(Registries& registries);
void add_heads(Registry<Head>& registry);
void add_image_classifier(Registry<Model>& registry);
void add_iou_metric(Registry<Metric>& registry);
void add_lenet(Registry<Backbone>& registry);
void add_losses(Registry<Loss>& registry);
void add_metrics(Registry<Metric>& registry);
void add_mlp(Registry<Model>& registry);
void add_mobilenet(Registry<Backbone>& registry);
void add_necks(Registry<Neck>& registry);
void add_resnet(Registry<Backbone>& registry);
void add_unet(Registry<Backbone>& registry);
void add_vgg(Registry<Backbone>& registry);
void add_vit(Registry<Backbone>& registry);

inline void add_models(Registries& registries) {
  for (const auto add : {add_image_classifier, add_encoder_decoder, add_mlp}) add(registries.models);
  for (const auto add : {add_lenet, add_resnet, add_vgg, add_mobilenet, add_vit, add_unet}) add(registries.backbones);
  add_exported(registries);
  add_necks(registries.necks);
  add_heads(registries.heads);
  add_losses(registries.losses);
  add_decode_heads(registries.decode_heads);
  add_decode_losses(registries.decode_losses);
  for (const auto add : {add_metrics, add_iou_metric}) add(registries.metrics);
}

}  // namespace hookline
