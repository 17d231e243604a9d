#pragma once

#include <array>

#include <hookline/models/vision/backbones/staged_backbone.h>
#include <hookline/models/vision/backbones/transformer_block.h>

namespace hookline {

enum class VitKind : uint8_t { plain, distilled, deit3 };

/// Rows and columns.
using Grid = std::array<int64_t, 2>;

/// Those at the right and lower edges are padded.
inline Grid count_patches(const Grid& image, const Grid& stride) {
  return {(image[0] + stride[0] - 1) / stride[0], (image[1] + stride[1] - 1) / stride[1]};
}

struct VitOptions : StagedBackbone::Options {
  VitOptions(const Config& config, VitKind kind);

  VitKind kind;
  std::vector<TransformerBlock> blocks;
  OutIndices out_indices;
  int64_t channels;
  Grid patch;
  /// Patches overlap if it is less than their size.
  Grid stride;
  /// The patches of an image of `img_size`.
  Grid grid;
  bool has_class_token;
  /// Whether `pos_embed` has rows for the class and distillation tokens.
  bool places_extra_tokens;
  bool has_pre_norm;
  bool has_final_norm;
  bool has_flat_names;
  std::string out_type;
  bool is_bicubic;
};

}  // namespace hookline
