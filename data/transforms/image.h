#pragma once

#include <hookline/core/batch.h>

namespace hookline {

/// Until ImageToTensor, an image is height x width, or height x width x channels.
inline int64_t channels_of(const at::Tensor& image) {
  if (image.dim() != 2 && image.dim() != 3) {
    throw Error(concat("expected an image of height x width [x channels], got shape ", image.sizes()));
  }
  return image.dim() == 2 ? 1 : image.size(2);
}

}  // namespace hookline
