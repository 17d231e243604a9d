#pragma once

#include <hookline/core/registries.h>
#include <hookline/data/vision/datasets/image_list.h>

namespace hookline {

/// Whether it is BaseSegDataset, or one of the public datasets that are read as that is.
bool is_seg_dataset(const std::string& type);

/// Other images, without masks, as such a dataset would give them. It has that one's classes and colours.
std::shared_ptr<Dataset> open_seg_images(const Config& dataset, const Registries& registries, ImageList images);

/// For classes that have none: those of PASCAL VOC, which spreads a label's bits over the channels.
List default_palette(size_t classes);

}  // namespace hookline
