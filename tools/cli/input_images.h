#pragma once

#include <hookline/data/vision/datasets/image_dataset.h>

namespace hookline {

/// Image files, and those in folders.
ImageList list_images(const std::vector<std::string>& inputs, const Registries& registries);

/// The same, decoded into what the dataset's own images are, and put through its pipeline.
std::shared_ptr<ImageDataset> open_images(const Config& dataset, const Registries& registries,
                                          const std::vector<std::string>& inputs);

/// For the model of `config`. An exported one also gets labels, which its graph takes even to predict.
Batch batch_of_images(const at::Tensor& images, const Config& config, bool has_masks);

}  // namespace hookline
