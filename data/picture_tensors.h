#pragma once

#include <hookline/core/dataset.h>

namespace hookline {

class ImageStep;
class Picture;

/// Until ImageToTensor or PackInputs, an image is height x width, or height x width x channels.
void require_image(const at::Tensor& image);

/// It refers to the tensor's memory, so `image` must outlive it. That may first be replaced by a copy.
Picture picture_of(at::Tensor& image);
at::Tensor tensor_of(Picture& picture);

/// Null unless the transform is a built-in step.
std::shared_ptr<const ImageStep> image_step_of(const Transform& transform);

}  // namespace hookline
