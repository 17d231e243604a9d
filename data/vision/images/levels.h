#pragma once

#include <cstdint>

namespace hookline {

/// The range of an image's numbers. A step that works on one works on those before it.
enum class Levels : uint8_t {
  bytes,
  /// 0 to 255, as after `to_float32`.
  floats,
  /// 0 to 1, as after torchvision's ToTensor.
  unit,
  normalized,
  /// Numbers other than bytes, from a dataset or a user's transform.
  unknown
};

}  // namespace hookline
