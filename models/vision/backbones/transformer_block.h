#pragma once

#include <hookline/models/layers.h>

namespace hookline {

/// One pre-norm encoder layer: self-attention and a feed-forward network, each added to its input.
struct TransformerBlock {
  Layer add_to(torch::nn::Module& owner) const;

  int64_t width;
  int64_t heads;
  int64_t hidden;
  Norm norm;
  Layer activation;
  bool has_qkv_bias;
  double drop_rate;
  double attention_drop_rate;
  double drop_path_rate = 0;
  /// What LayerScale (Touvron et al., 2021) starts at, or 0 for none.
  double layer_scale;
  /// Hydra attention (Bolya et al., 2022), which has a head for each channel and takes linear time.
  bool is_hydra = false;
  /// timm's names for the parameters.
  bool has_flat_names;
  /// The first norm stands before the feed-forward network too.
  bool reuses_first_norm;
};

}  // namespace hookline
