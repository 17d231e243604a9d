#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers what one file under datasets/ or transforms/ holds.
void add_array_dataset(Registry<Dataset>& registry);
void add_mnist(Registry<Dataset>& registry);
void add_formatting(Registry<Transform>& registry);
void add_normalize(Registry<Transform>& registry);
void add_resize(Registry<Transform>& registry);

inline void add_data(Registries& registries) {
  add_array_dataset(registries.datasets);
  add_mnist(registries.datasets);
  add_formatting(registries.transforms);
  add_normalize(registries.transforms);
  add_resize(registries.transforms);
}

}  // namespace hookline
