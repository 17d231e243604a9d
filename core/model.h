#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/module.h>

#include <hookline/core/batch.h>
#include <hookline/core/value.h>

namespace hookline {

/// Where a parameter stands in a model: layer 0 of `count` is nearest to the input.
struct LayerDepth {
  int layer;
  int count;
};

/// Weights that a part of a model starts from.
struct PretrainedWeights {
  /// A file, or an http(s) URL.
  std::string checkpoint;
  /// Only the names in it that start so are taken, without this. It is empty or ends in a dot, and so is `part`.
  std::string prefix;
  /// What comes before those names in the model.
  std::string part;
  /// Where the config asks for them.
  std::string place;
};

/// A module that knows its losses.
class HOOKLINE_API Model : public torch::nn::Module {
 public:
  // Override one of each pair. The runner calls the second.

  virtual Losses loss(const Batch& batch);
  virtual LossOutputs loss_and_outputs(const Batch& batch);

  /// What metrics score. Only evaluation needs it.
  virtual at::Tensor predict(const Batch& batch);
  /// The same first, and then whatever else hooks and stateful metrics may want.
  virtual TensorMap predict_outputs(const Batch& batch);

  /// Whether a floating-point field is cast along with half-precision weights. By default all are but the targets:
  /// those with "label", "target" or "box" in their name, or "gt_" at its start.
  virtual bool is_input(std::string_view field) const;

  /// Channels-last convolutions are faster, but their outputs cannot be flattened with `view`, so a model opts in.
  virtual bool prefers_channels_last() const { return false; }

  /// For layer-wise learning rate decay.
  virtual std::optional<LayerDepth> layer_depth(const std::string& /*parameter*/) const { return std::nullopt; }

  /// For `set_var_bias_nowd`: pieces of the names of parameters under `part` that should not be decayed.
  virtual std::vector<std::string> no_weight_decay(const std::string& /*part*/) const { return {}; }

  /// How many classes it tells apart, so that a dataset's labels can be checked before training.
  virtual std::optional<int64_t> classes() const { return std::nullopt; }

  /// The runner loads them in this order, unless a checkpoint replaces them anyway.
  virtual std::vector<PretrainedWeights> pretrained() const { return {}; }

  /// May change weights from a file so that they fit, as a ViT resizes its position embeddings. Not for a resume.
  virtual void adapt_weights(Dict& /*state_dict*/) const {}

  /// What a resume needs besides the parameters and buffers. It is restored before those.
  virtual Value get_extra_state() const { return nullptr; }
  virtual void set_extra_state(const Value& /*state*/) {}

  /// For a model that assigns to its buffers, as Python's do: all of them by name, if one was replaced, added or
  /// removed since the last call.
  virtual std::optional<TensorMap> reassigned_buffers() { return std::nullopt; }

  /// Whether its forward pass may write to buffers other than BatchNorm's. They are then copied before each iteration,
  /// and put back if a batch that is skipped has left a NaN in them.
  virtual bool writes_buffers() const { return false; }
};

using LossFunction = std::function<Losses(const Batch&)>;
using PredictFunction = std::function<at::Tensor(const Batch&)>;

/// Makes a Model of any module. Its parameters keep their names.
HOOKLINE_API std::shared_ptr<Model> adapt_module(std::shared_ptr<torch::nn::Module> module, LossFunction loss,
                                                 PredictFunction predict = nullptr);

}  // namespace hookline
