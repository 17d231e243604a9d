#pragma once

#include <hookline/core/model.h>

namespace hookline {

/// The part of an `ImageClassifier` that turns images into features.
class HOOKLINE_API Backbone : public torch::nn::Module {
 public:
  virtual at::Tensor forward(const at::Tensor& images) = 0;

  /// See Model.
  virtual bool prefers_channels_last() const { return false; }
  virtual std::optional<LayerDepth> layer_depth(const std::string& /*parameter*/) const { return std::nullopt; }
  virtual std::vector<std::string> no_weight_decay() const { return {}; }
};

/// The part of an `ImageClassifier` that turns features into losses or class scores.
class HOOKLINE_API Head : public torch::nn::Module {
 public:
  virtual Losses loss(const at::Tensor& features, const at::Tensor& labels) = 0;
  virtual at::Tensor predict(const at::Tensor& features) = 0;
};

/// A head's `loss`.
class HOOKLINE_API Loss {
 public:
  virtual ~Loss() = default;

  virtual at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const = 0;
};

}  // namespace hookline
