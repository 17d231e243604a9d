#pragma once

#include <ATen/ATen.h>

#include <hookline/models/vision/segmentation/decode_head.h>

namespace hookline {

/// Online hard example mining (Shrivastava et al., 2016): the pixels whose class has a probability below `threshold`,
/// or if those are too few, the `least` with the lowest. The host waits for nothing.
inline at::Tensor unlikely_pixels(const at::Tensor& logits, const PixelTargets& targets, double threshold,
                                  int64_t least) {
  const at::Tensor classes = (targets.labels * targets.is_valid).unsqueeze(1);
  const at::Tensor all = logits.size(1) == 1 ? at::cat({at::zeros_like(logits), logits.detach()}, 1) : logits.detach();
  const at::Tensor probability = at::where(targets.is_valid, all.softmax(1).gather(1, classes).squeeze(1), INFINITY);
  const at::Tensor place = (targets.is_valid.sum() - 1).clamp(0, least).view(1);
  return probability < std::get<0>(probability.flatten().sort()).gather(0, place).clamp_min(threshold);
}

}  // namespace hookline
