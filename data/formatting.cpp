// The steps that end a pipeline. Their `keys` may use upstream's names for our "inputs" and "labels".

#include <hookline/core/dataset.h>
#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/picture_tensors.h>

namespace hookline {
namespace {

std::vector<std::string> read_keys(const Config& config) {
  auto keys = config.get<std::vector<std::string>>("keys");
  for (std::string& key : keys) {
    if (key == "img") key = "inputs";
    if (key == "gt_label" || key == "gt_labels") key = "labels";
  }
  return keys;
}

void move_channels_first(at::Tensor& image) {
  require_image(image);
  image = image.dim() == 2 ? image.unsqueeze(0) : image.permute({2, 0, 1});
}

class ImageToTensor final : public Transform {
 public:
  explicit ImageToTensor(const Config& config) : keys_(read_keys(config)) {}

  void apply(Sample& sample, Random& /*random*/) const override {
    for (const std::string& key : keys_) {
      move_channels_first(sample.at(key));
    }
  }

 private:
  std::vector<std::string> keys_;
};

/// mmengine's last step. It leaves the other fields, and a vector of features, as they are.
class PackInputs final : public Transform {
 public:
  explicit PackInputs(const Config& config) {
    if (config.get_optional<Value>("meta_keys") && !config.is_probe())
      log_warning(config.where("meta_keys"), ": has no effect; a sample has only tensors");
  }

  void apply(Sample& sample, Random& /*random*/) const override {
    if (sample.at("inputs").dim() > 1) move_channels_first(sample.at("inputs"));
  }
};

/// Fields are tensors from the start, so all that is left of this step is that they must exist.
class ToTensor final : public Transform {
 public:
  explicit ToTensor(const Config& config) : keys_(read_keys(config)) {}

  void apply(Sample& sample, Random& /*random*/) const override {
    for (const std::string& key : keys_) sample.at(key);
  }

 private:
  std::vector<std::string> keys_;
};

/// Drops the other fields. The labels always stay: metrics read them from the batch.
class Collect final : public Transform {
 public:
  explicit Collect(const Config& config) : keys_(read_keys(config)) {}

  void apply(Sample& sample, Random& /*random*/) const override {
    Sample kept;
    for (const std::string& key : keys_) kept.set(key, sample.at(key));
    if (const at::Tensor* labels = sample.find("labels")) kept.set("labels", *labels);
    sample = std::move(kept);
  }

 private:
  std::vector<std::string> keys_;
};

}  // namespace

void add_formatting(Registry<Transform>& registry) {
  registry.add<ImageToTensor>("ImageToTensor");
  registry.add<ToTensor>("ToTensor");
  registry.add<PackInputs>("PackInputs");
  registry.add<Collect>("Collect");
}

}  // namespace hookline
