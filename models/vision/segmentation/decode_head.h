#pragma once

#include <hookline/core/registries.h>
#include <hookline/models/vision/parts.h>

namespace hookline {

/// What a batch's masks say of each pixel. All tensors are N x H x W.
struct PixelTargets {
  /// As the masks have them, in int64.
  at::Tensor labels;
  /// False where they are the head's `ignore_index`.
  at::Tensor is_valid;
  /// From the head's `sampler`, or undefined.
  at::Tensor weights = {};
};

/// One of a head's `loss_decode`.
class HOOKLINE_API DecodeLoss {
 public:
  /// Reads `loss_name` and `loss_weight`.
  DecodeLoss(const Config& config, const std::string& usual_name);
  virtual ~DecodeLoss() = default;

  /// `logits` are N x C x H x W, in fp32. The head applies `weight`.
  virtual at::Tensor compute(const at::Tensor& logits, const PixelTargets& targets) const = 0;
  /// For a sampler that keeps the pixels with the largest losses. The default throws.
  virtual at::Tensor of_each_pixel(const at::Tensor& logits, const PixelTargets& targets) const;

  const std::string& name() const { return name_; }
  double weight() const { return weight_; }

 private:
  std::string name_;
  double weight_;
};

/// The part of an `EncoderDecoder` that turns the backbone's stages into each pixel's logits. A new one overrides
/// `decode`, which dropout and the classifier `conv_seg` follow.
class HOOKLINE_API DecodeHead : public Part {
 public:
  struct HOOKLINE_API Options {
    /// With `selects_several`, `in_index` and `in_channels` are lists, and `decode` gets those stages apart.
    Options(const Config& config, const Registries& registries, bool selects_several = false);

    Initializer initializer;
    std::vector<int64_t> in_index;
    /// Of each of those stages.
    std::vector<int64_t> stage_channels;
    /// Of each of the features that `decode` gets.
    std::vector<int64_t> in_channels;
    int64_t channels;
    int64_t num_classes;
    /// As many as the classes, or one logit for two.
    int64_t out_channels;
    double threshold;
    double dropout_ratio;
    int64_t ignore_index;
    bool align_corners;
    std::vector<std::shared_ptr<DecodeLoss>> losses;
    /// For online hard example mining, if it is above 0.
    int64_t min_kept = 0;
    std::optional<double> hard_below;
    Location place;
  };

  explicit DecodeHead(const Options& options);

  /// At the size of the features.
  at::Tensor forward(const std::vector<at::Tensor>& stages);
  /// Each loss by its name, and "acc_seg". `labels` are N x H x W in int64.
  Losses losses(const at::Tensor& logits, const at::Tensor& labels) const;
  /// From N x C x H x W to N x H x W.
  at::Tensor labels_of(const at::Tensor& logits) const;

  const Options& options() const { return options_; }
  std::optional<int64_t> classes() const override { return std::max<int64_t>(options_.num_classes, 2); }

 protected:
  /// Gives `channels` channels. `inputs` are those that `in_index` chooses among all `stages`.
  virtual at::Tensor decode(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& stages) = 0;

 private:
  std::vector<at::Tensor> select(const std::vector<at::Tensor>& stages) const;
  at::Tensor hard_pixels(const at::Tensor& logits, const PixelTargets& targets) const;

  Options options_;
  std::function<at::Tensor(const at::Tensor&)> classify_;
};

}  // namespace hookline
