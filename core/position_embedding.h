#pragma once

#include <array>
#include <vector>

#include <hookline/core/value.h>

namespace hookline {

/// Rows and columns.
using Grid = std::array<int64_t, 2>;

/// A module with a row of `pos_embed` for each patch. The rows alone do not tell the shape of their grid.
class HasPositionEmbedding {
 public:
  virtual ~HasPositionEmbedding() = default;

  /// Resizes the entry under `prefix` to the module's own grid. `image_sizes` are each `img_size` in the config that
  /// was saved with the weights.
  virtual void resize_positions(Dict& state_dict, const std::string& prefix,
                                const std::vector<Grid>& image_sizes) const = 0;
};

}  // namespace hookline
