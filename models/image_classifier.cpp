#include <hookline/models/builtins.h>
#include <hookline/models/parts.h>

namespace hookline {
namespace {

/// A backbone and a head.
class ImageClassifier final : public Model {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : backbone(registries.backbones.prepare(config.get<Config>("backbone"))),
          head(registries.heads.prepare(config.get<Config>("head"))) {
      config.require(!config.get_optional<Config>("neck"), "neck", "necks are not supported; set it to null");
    }

    Builder<Backbone> backbone;
    Builder<Head> head;
  };

  explicit ImageClassifier(const Options& options)
      : backbone_(register_module("backbone", options.backbone())), head_(register_module("head", options.head())) {}

  Losses loss(const Batch& batch) override { return head_->loss(features(batch), batch.at("labels")); }
  at::Tensor predict(const Batch& batch) override { return head_->predict(features(batch)); }

  bool prefers_channels_last() const override { return backbone_->prefers_channels_last(); }

  /// The backbone sees full names, the head's too, which it puts in the last layer.
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return backbone_->layer_depth(parameter);
  }

  std::vector<std::string> no_weight_decay(const std::string& part) const override {
    return part == "backbone" ? backbone_->no_weight_decay() : std::vector<std::string>{};
  }

 private:
  at::Tensor features(const Batch& batch) {
    const at::Tensor& images = batch.at("inputs");
    if (!images.is_floating_point()) throw Error("the images are integers; put Normalize in the pipeline");
    return backbone_->forward(images);
  }

  std::shared_ptr<Backbone> backbone_;
  std::shared_ptr<Head> head_;
};

}  // namespace

void add_image_classifier(Registry<Model>& registry) { registry.add<ImageClassifier>("ImageClassifier"); }

}  // namespace hookline
