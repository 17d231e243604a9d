#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what the file of that name holds.
void add_exported(Registries& registries);
void add_heads(Registry<Head>& registry);
void add_image_classifier(Registry<Model>& registry);
void add_lenet(Registry<Backbone>& registry);
void add_losses(Registry<Loss>& registry);
void add_metrics(Registry<Metric>& registry);
void add_mlp(Registry<Model>& registry);
void add_mobilenet(Registry<Backbone>& registry);
void add_necks(Registry<Neck>& registry);
void add_resnet(Registry<Backbone>& registry);
void add_vgg(Registry<Backbone>& registry);
void add_vit(Registry<Backbone>& registry);

inline void add_models(Registries& registries) {
  for (const auto add : {add_image_classifier, add_mlp}) add(registries.models);
  for (const auto add : {add_lenet, add_resnet, add_vgg, add_mobilenet, add_vit}) add(registries.backbones);
  add_exported(registries);
  add_necks(registries.necks);
  add_heads(registries.heads);
  add_losses(registries.losses);
  add_metrics(registries.metrics);
}

}  // namespace hookline
