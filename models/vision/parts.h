#pragma once

#include <hookline/core/model.h>
#include <hookline/models/initializer.h>

namespace hookline {

/// A backbone, a neck or a head.
class HOOKLINE_API Part : public torch::nn::Module {
 public:
  Part() = default;
  explicit Part(Initializer initializer) : initializer_(std::move(initializer)) {}

  /// As in mmcv, the model calls it once it is built, after the rules of its own `init_cfg`.
  virtual void init_weights() { initializer_.apply(*this); }
  const Initializer& initializer() const { return initializer_; }

  /// See Model. This part's names start with `prefix`.
  virtual void adapt_weights(Dict& /*state_dict*/, const std::string& /*prefix*/) const {}
  /// If it ends in class scores.
  virtual std::optional<int64_t> classes() const { return std::nullopt; }

 private:
  Initializer initializer_;
};

/// The part of an `ImageClassifier` that turns images into features.
class HOOKLINE_API Backbone : public Part {
 public:
  using Part::Part;

  virtual at::Tensor forward(const at::Tensor& images) = 0;
  /// The features of several stages, from the first to the one that `forward` gives. A classifier calls this.
  virtual std::vector<at::Tensor> forward_stages(const at::Tensor& images) { return {forward(images)}; }

  /// See Model.
  virtual bool prefers_channels_last() const { return false; }
  virtual std::optional<LayerDepth> layer_depth(const std::string& /*parameter*/) const { return std::nullopt; }
  virtual std::vector<std::string> no_weight_decay() const { return {}; }
};

/// What stands between a backbone and a head.
class HOOKLINE_API Neck : public Part {
 public:
  using Part::Part;

  virtual at::Tensor forward(const at::Tensor& features) = 0;
};

/// The part of an `ImageClassifier` that turns features into losses or class scores.
class HOOKLINE_API Head : public Part {
 public:
  using Part::Part;

  /// `labels` are classes, or after Mixup or CutMix soft labels.
  virtual Losses loss(const at::Tensor& features, const at::Tensor& labels) = 0;
  virtual at::Tensor predict(const at::Tensor& features) = 0;

  // As in Model. A classifier calls these, so a head that overrides them can show its "logits".
  virtual LossOutputs loss_and_outputs(const at::Tensor& features, const at::Tensor& labels) {
    return {loss(features, labels)};
  }
  virtual TensorMap predict_outputs(const at::Tensor& features) { return {{"predictions", predict(features)}}; }
};

/// A head's `loss`.
class HOOKLINE_API Loss {
 public:
  virtual ~Loss() = default;

  virtual at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const = 0;
};

}  // namespace hookline
