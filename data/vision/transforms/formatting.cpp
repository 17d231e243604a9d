// The steps that end a pipeline. Their `keys` may use upstream's names for our "inputs" and "labels".

#include <algorithm>
#include <array>
#include <utility>

#include <hookline/core/dataset.h>
#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/vision/picture_tensors.h>
#include <hookline/data/vision/transforms/image_step.h>

namespace hookline {
namespace {

std::vector<std::string> read_keys(const Config& config) {
  auto keys = config.get<std::vector<std::string>>("keys");
  for (std::string& key : keys) {
    if (key == "img") key = "inputs";
    if (key == "gt_label" || key == "gt_labels" || key == "gt_semantic_seg") key = "labels";
  }
  return keys;
}

void move_channels_first(at::Tensor& image) {
  require_image(image);
  image = image.dim() == 2 ? image.unsqueeze(0) : image.permute({2, 0, 1});
}

void move_inputs_channels_first(Sample& sample, ImageForm& form) {
  if (!std::exchange(form.is_channels_first, true)) move_channels_first(sample.at("inputs"));
}

class ImageToTensor final : public AxesStep {
 public:
  explicit ImageToTensor(const Config& config) : keys_(read_keys(config)) {}

  void move_axes(Sample& sample, ImageForm& form) const override {
    for (const std::string& key : keys_)
      key == "inputs" ? move_inputs_channels_first(sample, form) : move_channels_first(sample.at(key));
  }

  Kind kind() const override {
    return std::ranges::count(keys_, "inputs") > 0 ? Kind::image_to_tensor : Kind::other_fields;
  }

 private:
  std::vector<std::string> keys_;
};

/// mmengine's last step. It leaves the other fields, and a vector of features, as they are.
class PackInputs final : public AxesStep {
 public:
  explicit PackInputs(const Config& config) {
    if (config.get_optional<Value>("meta_keys") && !config.is_probe())
      config.locate("meta_keys").warn("has no effect; a sample has only tensors");
  }

  void move_axes(Sample& sample, ImageForm& form) const override {
    if (sample.at("inputs").dim() > 1) move_inputs_channels_first(sample, form);
  }

  Kind kind() const override { return Kind::pack_inputs; }
};

/// Unlike the two above, it may be followed by steps that work on the image.
class Transpose final : public AxesStep {
 public:
  explicit Transpose(const Config& config)
      : keys_(read_keys(config)), order_(config.get<std::vector<int64_t>>("order")) {
    config.require(std::ranges::is_permutation(order_, std::array<int64_t, 3>{0, 1, 2}), "order",
                   "must have each of the axes 0, 1 and 2 once");
  }

  void move_axes(Sample& sample, ImageForm& form) const override {
    for (const std::string& key : keys_) {
      at::Tensor& image = sample.at(key);
      require_image(image);
      image = (image.dim() == 2 ? image.unsqueeze(2) : image).permute(order_);
      if (key != "inputs") continue;
      form.is_transposed = form.is_transposed != swaps_sides(form.is_channels_first);
      const int64_t channels = form.is_channels_first ? 0 : 2;
      if (order_[1] == channels)
        throw Error("order puts the channels between the height and the width; put them first or last");
      form.is_channels_first = order_[0] == channels;
    }
  }

  Kind kind() const override { return std::ranges::count(keys_, "inputs") > 0 ? Kind::transpose : Kind::other_fields; }

 private:
  bool swaps_sides(bool is_channels_first) const {
    const int64_t height = is_channels_first ? 1 : 0;
    return std::ranges::find(order_, height) > std::ranges::find(order_, height + 1);
  }

  std::vector<std::string> keys_;
  std::vector<int64_t> order_;
};

/// Fields are tensors from the start, so all that is left of this step is that they must exist.
class ToTensor final : public Transform {
 public:
  explicit ToTensor(const Config& config) : keys_(read_keys(config)) {}

  void apply(Sample& sample, Random& /*random*/) const override {
    for (const std::string& key : keys_) sample.at(key);
  }
  bool supports(FieldRole /*role*/) const override { return true; }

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
    kept.payload = std::move(sample.payload);
    sample = std::move(kept);
  }
  bool supports(FieldRole /*role*/) const override { return true; }

 private:
  std::vector<std::string> keys_;
};

}  // namespace

void add_formatting(Registry<Transform>& registry) {
  registry.add<ImageToTensor>("ImageToTensor");
  registry.add<ToTensor>("ToTensor");
  registry.add<PackInputs>("PackInputs");
  registry.add<Transpose>("Transpose");
  registry.add<Collect>("Collect");
  // The dataset loads the mask. This step only marks where it starts to move with the image.
  add_image_step(registry, "LoadAnnotations", [](const Config& config) {
    config.get_optional<bool>("reduce_zero_label");
    return ImageStep({.loads_annotations = true}, [](Picture& /*picture*/, Random& /*random*/) {});
  });
}

}  // namespace hookline
