#pragma once

#include <cstdint>

#include <hookline/core/ordered_map.h>

namespace hookline {

/// What a field is to the transforms that move the pixels of "inputs".
enum class FieldRole : uint8_t {
  /// They leave it alone.
  other,
  /// Height x width [x channels], such as a depth map. It is interpolated, and padded with 0.
  image,
  /// [Count x] height x width. It takes its nearest neighbours, and is padded with the step's `seg_pad_val`.
  mask,
  /// Count x 4 floats, as x1, y1, x2, y2 in pixels. A crop clips them, so that some may be left without an area.
  boxes
};

using FieldRoles = OrderedMap<FieldRole>;

}  // namespace hookline
