#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what the file of that name holds.
void add_array_dataset(Registry<Dataset>& registry);
void add_cifar(Registry<Dataset>& registry);
void add_image_files(Registry<Dataset>& registry);
void add_mnist(Registry<Dataset>& registry);
void add_augment_ops(Registry<Transform>& registry);
void add_augment_policies(Registry<Transform>& registry);
void add_formatting(Registry<Transform>& registry);
void add_geometry(Registry<Transform>& registry);
void add_pixel_steps(Registry<Transform>& registry);

inline void add_data(Registries& registries) {
  for (const auto add : {add_array_dataset, add_cifar, add_image_files, add_mnist}) add(registries.datasets);
  for (const auto add : {add_geometry, add_pixel_steps, add_augment_policies, add_augment_ops, add_formatting})
    add(registries.transforms);
}

}  // namespace hookline
