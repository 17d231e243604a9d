#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what the file of that name holds.
void add_accuracy(Registry<Metric>& registry);
void add_cls_head(Registry<Head>& registry);
void add_cross_entropy(Registry<Loss>& registry);
void add_image_classifier(Registry<Model>& registry);
void add_lenet(Registry<Backbone>& registry);
void add_mlp(Registry<Model>& registry);

inline void add_models(Registries& registries) {
  add_accuracy(registries.metrics);
  add_cls_head(registries.heads);
  add_cross_entropy(registries.losses);
  add_image_classifier(registries.models);
  add_lenet(registries.backbones);
  add_mlp(registries.models);
}

}  // namespace hookline
