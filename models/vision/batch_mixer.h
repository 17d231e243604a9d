#pragma once

#include <hookline/core/batch.h>
#include <hookline/core/config.h>

namespace hookline {

/// A model's `train_cfg`: Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019), of which each batch gets at most
/// one. It draws from LibTorch's CPU generator, which checkpoints keep.
class BatchMixer {
 public:
  explicit BatchMixer(const Config& config);

  bool is_active() const { return !augments_.empty(); }
  /// If the config says how many there are.
  std::optional<int64_t> classes() const { return classes_; }
  /// The images, and their soft labels.
  std::pair<at::Tensor, at::Tensor> mix(const at::Tensor& images, const at::Tensor& labels, int64_t classes) const;

 private:
  struct Augment {
    /// Mixes the images with their partners, and returns lambda, the fraction that they keep.
    std::function<double(at::Tensor& images, const at::Tensor& partners)> mix;
    double chance;
  };

  std::vector<Augment> augments_;
  std::optional<int64_t> classes_;
  bool pairs_in_reverse_;
  double smoothing_;
};

}  // namespace hookline
