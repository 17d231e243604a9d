#include <algorithm>

#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/batch_mixer.h>
#include <hookline/models/vision/image_model.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

/// A backbone, perhaps a neck, and a head.
class ImageClassifier final : public ImageModel {
 public:
  struct Options : ImageModel::Options {
    Options(const Config& config, const Registries& registries)
        : ImageModel::Options(config, registries),
          head(registries.heads.prepare(config.get<Config>("head"))),
          suffix(config.get<std::string>("part_suffix", "")),
          mixer(config.section("train_cfg")) {
      config.require(!contains(suffix, "."), "part_suffix", "must not have a dot");
      if (const std::optional<Config> part = config.get_optional<Config>("neck"))
        neck = registries.necks.prepare(*part);
      if (!config.get_optional<Config>("data_preprocessor")) return;
      const Config section = config.section("data_preprocessor");
      preprocessor.emplace(section, "to_rgb", "pad_value");
      padding.divisor = read_count(section, "pad_size_divisor", 1, /*most=*/4096);
      section.choice("type", {"ClsDataPreprocessor"});
      if (section.get("to_onehot", false))
        section.locate("to_onehot").warn("has no effect; the losses make such rows when they need them");
      if (section.get_optional<Config>("batch_augments")) mixer = BatchMixer(section.section("batch_augments"));
      if (section.get_optional<Config>("num_classes")) classes = read_count(section, "num_classes");
    }

    Builder<Neck> neck;
    Builder<Head> head;
    /// After "neck" and "head" in the parameters' names.
    std::string suffix;
    BatchMixer mixer;
    BatchPadding padding;
    std::optional<int64_t> classes;
  };

  explicit ImageClassifier(const Options& options)
      : ImageModel(options),
        options_(options),
        neck_(options.neck ? add_part("neck", "neck" + options.suffix, options.neck) : nullptr),
        head_(add_part("head", "head" + options.suffix, options.head)) {
    init_parts();
  }

  LossOutputs loss_and_outputs(const Batch& batch) override {
    at::Tensor images = images_of(batch, options_.padding);
    at::Tensor labels = field_of(batch, "labels");
    if (is_training() && options_.mixer.is_active()) {
      const std::optional<int64_t> count = classes();
      if (!count) throw Error("Mixup and CutMix need to know the classes; give num_classes in the augment");
      std::tie(images, labels) = options_.mixer.mix(images, labels, *count);
    }
    const TensorMap features = features_of(images);
    LossOutputs outputs = head_->loss_and_outputs(features.at("features"), labels);
    for (const auto& [name, tensor] : features) outputs.tensors.set(name, tensor);
    // After Mixup, a teacher must see what the student saw.
    outputs.tensors.set("inputs", images);
    outputs.tensors.set("labels", labels);
    return outputs;
  }

  TensorMap predict_outputs(const Batch& batch) override {
    const TensorMap features = features_of(images_of(batch, options_.padding));
    TensorMap outputs = head_->predict_outputs(features.at("features"));
    for (const auto& [name, tensor] : features) outputs.set(name, tensor);
    return outputs;
  }

  std::optional<int64_t> classes() const override {
    for (const std::optional<int64_t>& count : {head_->classes(), backbone().classes(), options_.mixer.classes()}) {
      if (count) return count;
    }
    return options_.classes;
  }

 private:
  /// What the head gets, and what the backbone gives.
  TensorMap features_of(const at::Tensor& images) {
    const std::vector<at::Tensor> stages = extract_features(images);
    TensorMap features{{"features", neck_ ? neck_->forward(stages.back()) : stages.back()}};
    for (size_t i = 0; i < stages.size(); ++i) features.set("backbone." + std::to_string(i), stages[i]);
    return features;
  }

  Options options_;
  std::shared_ptr<Neck> neck_;
  std::shared_ptr<Head> head_;
};

}  // namespace

void add_image_classifier(Registry<Model>& registry) { registry.add<ImageClassifier>("ImageClassifier"); }

}  // namespace hookline
