#pragma once

#include <hookline/core/model.h>
#include <hookline/core/registries.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/parts.h>
#include <hookline/models/vision/preprocessor.h>

namespace hookline {

/// What a classifier and a segmentor share: a backbone, further parts, and the weights that those start from.
class ImageModel : public Model {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : source(config), backbone(registries.backbones.prepare(config.get<Config>("backbone"))), initializer(config) {}

    Config source;
    Builder<Backbone> backbone;
    Initializer initializer;
    std::optional<Preprocessor> preprocessor;
  };

  bool is_input(std::string_view field) const override { return field == "inputs"; }
  bool prefers_channels_last() const override { return backbone_->prefers_channels_last(); }
  /// The backbone sees full names, the head's too, which it puts in the last layer.
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return backbone_->layer_depth(parameter);
  }
  std::vector<std::string> no_weight_decay(const std::string& part) const override;
  std::vector<PretrainedWeights> pretrained() const override;
  void adapt_weights(Dict& state_dict) const override;

 protected:
  explicit ImageModel(const Options& options)
      : options_(options), backbone_(add_part("backbone", "backbone", options.backbone)) {}

  /// `key` is the option that describes it. A `name` with a dot is that of an item in a list.
  template <class Kind>
  std::shared_ptr<Kind> add_part(const std::string& key, const std::string& name, const Builder<Kind>& build) {
    std::shared_ptr<Kind> part;
    allocate_weights(options_.source.unread(key), [&] { part = build(); });
    register_part(name, part);
    return part;
  }

  /// Call it once all parts are there.
  void init_parts();
  /// Normalised, and in the weights' type.
  at::Tensor images_of(const Batch& batch, const BatchPadding& padding) const;
  std::vector<at::Tensor> extract_features(const at::Tensor& images);
  const Backbone& backbone() const { return *backbone_; }

 private:
  void register_part(const std::string& name, const std::shared_ptr<Part>& part);

  Options options_;
  OrderedMap<std::shared_ptr<Part>> parts_;
  std::shared_ptr<Backbone> backbone_;
};

}  // namespace hookline
