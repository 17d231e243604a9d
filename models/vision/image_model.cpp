#include <hookline/models/vision/image_model.h>

#include <hookline/models/labels.h>
#include <hookline/models/layers.h>

namespace hookline {

void ImageModel::register_part(const std::string& name, const std::shared_ptr<Part>& part) {
  parts_.set(name + ".", part);
  const std::vector<std::string> path = split(name, '.');
  if (!named_children().contains(path.front()) && path.size() > 1) add_group(*this, path.front());
  (path.size() > 1 ? *named_children()[path.front()] : *this).register_module(path.back(), part);
}

void ImageModel::init_parts() {
  options_.initializer.apply(*this);
  for (const auto& [prefix, part] : parts_) part->init_weights();
}

std::vector<std::string> ImageModel::no_weight_decay(const std::string& part) const {
  return part == "backbone" ? backbone_->no_weight_decay() : std::vector<std::string>{};
}

std::vector<PretrainedWeights> ImageModel::pretrained() const {
  std::vector<PretrainedWeights> files;
  for (const auto& [prefix, part] : parts_)
    std::ranges::copy(part->initializer().pretrained(prefix), std::back_inserter(files));
  std::ranges::copy(options_.initializer.pretrained(""), std::back_inserter(files));
  return files;
}

void ImageModel::adapt_weights(Dict& state_dict) const {
  for (const auto& [prefix, part] : parts_) part->adapt_weights(state_dict, prefix);
}

at::Tensor ImageModel::images_of(const Batch& batch, const BatchPadding& padding) const {
  at::Tensor images = options_.preprocessor ? (*options_.preprocessor)(batch, padding) : field_of(batch, "inputs");
  const auto is_double = [](const at::Tensor& tensor) { return tensor.scalar_type() == at::kDouble; };
  if (is_double(images) && std::ranges::any_of(parameters(), is_double)) return images;
  if (images.is_floating_point()) return as_float(images);
  throw Error("the images are integers; put Normalize in the pipeline, or give the model a data_preprocessor");
}

std::vector<at::Tensor> ImageModel::extract_features(const at::Tensor& images) {
  std::vector<at::Tensor> stages = backbone_->forward_stages(images);
  if (stages.empty()) throw Error("the backbone gave no features");
  return stages;
}

}  // namespace hookline
