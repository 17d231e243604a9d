#pragma once

#include <set>

#include <hookline/models/layers.h>
#include <hookline/models/vision/parts.h>

namespace hookline {

/// `has_in_channels` says whether the config can set the channels.
void require_images(const at::Tensor& images, int64_t channels, bool has_in_channels);
/// For `norm_eval`.
void evaluate_batch_norms(const torch::nn::Module& owner);

/// `out_indices`: stages from 0 to `count` - 1. Negative ones count from the end.
struct OutIndices {
  OutIndices() = default;
  OutIndices(const Config& config, int count);

  /// The one that a head uses.
  int last() const { return *stages.rbegin(); }

  std::set<int> stages{0};
};

/// What the built-in backbones share: they are a sequence of layers, of which the first may be frozen.
class StagedBackbone : public Backbone {
 public:
  struct Options {
    /// `usual_init` is the `init_cfg` of a config that has none.
    Options(const Config& config, const Value& usual_init);

    Initializer initializer;
    int frozen_stages;
    bool norm_eval;
    bool with_cp;
    /// Above 0 if the backbone ends in a classifier of its own.
    int64_t classes;
    /// Whether the config can set the images' channels.
    bool has_in_channels = true;
  };

  at::Tensor forward(const at::Tensor& images) override { return forward_stages(images).back(); }
  std::vector<at::Tensor> forward_stages(const at::Tensor& images) override;
  void train(bool is_on) override;
  std::optional<int64_t> classes() const override { return classes_ > 0 ? std::optional(classes_) : std::nullopt; }

 protected:
  StagedBackbone(const Options& options, int64_t channels);

  void append(Layer layer);
  /// If the stage is one of `out_indices`, what has been appended so far is an output. The end always is.
  void end_stage(int stage, const OutIndices& out_indices);
  /// Freezes all that has been added so far. Its dropout and BatchNorm act as in evaluation.
  void freeze_so_far();
  /// The same for one descendant.
  void freeze(Module& module);

 private:
  std::vector<Layer> layers_;
  /// The numbers of layers that lead to an output.
  std::set<size_t> outputs_;
  std::vector<Module*> frozen_;
  int64_t channels_;
  int64_t classes_;
  bool norm_eval_;
  bool has_in_channels_;
};

/// He's for convolutions. Norms start at 1 and 0 anyway.
inline Value kaiming_convolutions() { return Dict{{"type", "Kaiming"}, {"layer", "Conv2d"}}; }

}  // namespace hookline
