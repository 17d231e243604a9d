#include <hookline/tools/cli/input_images.h>

#include <ATen/ops/zeros.h>

namespace hookline {

ImageList list_images(const std::vector<std::string>& inputs, const Registries& registries) {
  ImageList images;
  const ImageDataset::Options defaults({}, registries);
  for (const std::string& input : inputs) images.add_unlabelled(input, defaults.extensions);
  return images;
}

std::shared_ptr<ImageDataset> open_images(const Config& dataset, const Registries& registries,
                                          const std::vector<std::string>& inputs) {
  ImageDataset::Options options(dataset, registries);
  options.is_for_testing = true;
  const auto type = dataset.get<std::string>("type");
  if (type.ends_with("MNIST")) options.decoding.channels = Channels::grey;
  if (type.starts_with("CIFAR")) options.decoding.channels = Channels::rgb;
  ImageList images;
  for (const std::string& input : inputs) images.add_unlabelled(input, options.extensions);
  return std::make_shared<ImageDataset>(options, std::move(images), std::vector<std::string>());
}

Batch batch_of_images(const at::Tensor& images, const Config& config, bool has_masks) {
  if (config.peek().get("model").get("type") != Value("ExportedModel")) return {{"inputs", images}};
  return {{"inputs", images},
          {"labels", at::zeros(images.select(1, 0).sizes().slice(0, has_masks ? 3 : 1), at::kLong)}};
}

}  // namespace hookline
