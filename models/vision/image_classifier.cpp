#include <algorithm>

#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/batch_mixer.h>
#include <hookline/models/vision/parts.h>
#include <hookline/models/vision/preprocessor.h>

namespace hookline {
namespace {

/// A backbone, perhaps a neck, and a head.
class ImageClassifier final : public Model {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : source(config),
          backbone(registries.backbones.prepare(config.get<Config>("backbone"))),
          head(registries.heads.prepare(config.get<Config>("head"))),
          suffix(config.get<std::string>("part_suffix", "")),
          initializer(config),
          mixer(config.section("train_cfg")) {
      config.require(!contains(suffix, "."), "part_suffix", "must not have a dot");
      if (const std::optional<Config> part = config.get_optional<Config>("neck"))
        neck = registries.necks.prepare(*part);
      if (!config.get_optional<Config>("data_preprocessor")) return;
      const Config section = config.section("data_preprocessor");
      preprocessor.emplace(section);
      if (section.get_optional<Config>("batch_augments")) mixer = BatchMixer(section.section("batch_augments"));
      if (section.get_optional<Config>("num_classes")) classes = read_count(section, "num_classes");
    }

    Config source;
    Builder<Backbone> backbone;
    Builder<Neck> neck;
    Builder<Head> head;
    /// After "neck" and "head" in the parameters' names.
    std::string suffix;
    Initializer initializer;
    BatchMixer mixer;
    std::optional<Preprocessor> preprocessor;
    std::optional<int64_t> classes;
  };

  explicit ImageClassifier(const Options& options)
      : options_(options),
        backbone_(add_part("backbone", "", options.backbone)),
        neck_(options.neck ? add_part("neck", options.suffix, options.neck) : nullptr),
        head_(add_part("head", options.suffix, options.head)) {
    options.initializer.apply(*this);
    for (const auto& [prefix, part] : parts_) part->init_weights();
  }

  LossOutputs loss_and_outputs(const Batch& batch) override {
    at::Tensor images = images_of(batch);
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
    const TensorMap features = features_of(images_of(batch));
    TensorMap outputs = head_->predict_outputs(features.at("features"));
    for (const auto& [name, tensor] : features) outputs.set(name, tensor);
    return outputs;
  }

  bool is_input(std::string_view field) const override { return field == "inputs"; }

  bool prefers_channels_last() const override { return backbone_->prefers_channels_last(); }

  /// The backbone sees full names, the head's too, which it puts in the last layer.
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return backbone_->layer_depth(parameter);
  }

  std::vector<std::string> no_weight_decay(const std::string& part) const override {
    return part == "backbone" ? backbone_->no_weight_decay() : std::vector<std::string>{};
  }

  std::optional<int64_t> classes() const override {
    for (const std::optional<int64_t>& count : {head_->classes(), backbone_->classes(), options_.mixer.classes()}) {
      if (count) return count;
    }
    return options_.classes;
  }

  std::vector<PretrainedWeights> pretrained() const override {
    std::vector<PretrainedWeights> files;
    for (const auto& [prefix, part] : parts_)
      std::ranges::copy(part->initializer().pretrained(prefix), std::back_inserter(files));
    std::ranges::copy(options_.initializer.pretrained(""), std::back_inserter(files));
    return files;
  }

  void adapt_weights(Dict& state_dict) const override {
    for (const auto& [prefix, part] : parts_) part->adapt_weights(state_dict, prefix);
  }

 private:
  template <class Kind>
  std::shared_ptr<Kind> add_part(const std::string& key, const std::string& suffix, const Builder<Kind>& build) {
    std::shared_ptr<Kind> part;
    allocate_weights(options_.source.unread(key), [&] { part = build(); });
    parts_.set(key + suffix + ".", part);
    return register_module(key + suffix, part);
  }

  at::Tensor images_of(const Batch& batch) const {
    const at::Tensor& inputs = field_of(batch, "inputs");
    at::Tensor images = options_.preprocessor ? (*options_.preprocessor)(inputs) : inputs;
    const auto is_double = [](const at::Tensor& tensor) { return tensor.scalar_type() == at::kDouble; };
    if (is_double(images) && std::ranges::any_of(parameters(), is_double)) return images;
    if (images.is_floating_point()) return as_float(images);
    throw Error("the images are integers; put Normalize in the pipeline, or give the model a data_preprocessor");
  }

  /// What the head gets, and what the backbone gives.
  TensorMap features_of(const at::Tensor& images) {
    const std::vector<at::Tensor> stages = backbone_->forward_stages(images);
    if (stages.empty()) throw Error("the backbone gave no features");
    TensorMap features{{"features", neck_ ? neck_->forward(stages.back()) : stages.back()}};
    for (size_t i = 0; i < stages.size(); ++i) features.set("backbone." + std::to_string(i), stages[i]);
    return features;
  }

  Options options_;
  OrderedMap<std::shared_ptr<Part>> parts_;
  std::shared_ptr<Backbone> backbone_;
  std::shared_ptr<Neck> neck_;
  std::shared_ptr<Head> head_;
};

}  // namespace

void add_image_classifier(Registry<Model>& registry) { registry.add<ImageClassifier>("ImageClassifier"); }

}  // namespace hookline
