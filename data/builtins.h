#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what the file of that name holds.
void add_array_dataset(Registry<Dataset>& registry);
void add_cifar(Registry<Dataset>& registry);
void add_dataset_wrappers(Registry<Dataset>& registry);
void add_image_files(Registry<Dataset>& registry);
void add_mnist(Registry<Dataset>& registry);
void add_seg_datasets(Registry<Dataset>& registry);
void add_target_tables(Registry<Dataset>& registry);
void add_augment_ops(Registry<Transform>& registry);
void add_augment_policies(Registry<Transform>& registry);
void add_formatting(Registry<Transform>& registry);
void add_geometry(Registry<Transform>& registry);
void add_photometric_steps(Registry<Transform>& registry);
void add_pixel_steps(Registry<Transform>& registry);
void add_resizes(Registry<Transform>& registry);
void add_step_wrappers(Registry<Transform>& registry);
void add_torchvision_policies(Registry<Transform>& registry);
void add_warps(Registry<Transform>& registry);
void add_pseudo_collate(Registry<CollateFn>& registry);

inline void add_data(Registries& registries) {
  for (const auto add : {add_array_dataset, add_cifar, add_image_files, add_mnist, add_target_tables, add_seg_datasets,
                         add_dataset_wrappers})
    add(registries.datasets);
  for (const auto add :
       {add_resizes, add_geometry, add_warps, add_pixel_steps, add_photometric_steps, add_augment_policies,
        add_torchvision_policies, add_augment_ops, add_step_wrappers, add_formatting})
    add(registries.transforms);
  add_pseudo_collate(registries.collate_fns);
}

}  // namespace hookline
