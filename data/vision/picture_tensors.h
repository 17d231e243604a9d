#pragma once

#include <hookline/core/dataset.h>
#include <hookline/data/vision/images/levels.h>

namespace hookline {

class ImageStep;
class Picture;

/// What a pipeline knows about a sample's "inputs", and the tensor does not show.
struct ImageForm {
  /// For inputs that come from a dataset, if the sample has any.
  static ImageForm of(const Sample& sample);
  /// After a user's transform has replaced the inputs that were `before`.
  void follow(const at::Tensor& before, const Sample& sample);

  bool is_channels_first = false;
  /// Its height and width have changed places, which masks and boxes do not follow.
  bool is_transposed = false;
  /// Unless they are bytes.
  Levels levels = Levels::unknown;
};

/// A built-in transform that moves the axes of the inputs.
class AxesStep : public Transform {
 public:
  enum class Kind : uint8_t { other_fields, transpose, image_to_tensor, pack_inputs };

  void apply(Sample& sample, Random& /*random*/) const final {
    ImageForm form = ImageForm::of(sample);
    move_axes(sample, form);
  }

  bool supports(FieldRole /*role*/) const final { return true; }

  virtual void move_axes(Sample& sample, ImageForm& form) const = 0;
  virtual Kind kind() const = 0;
};

/// An image has two axes, or three with its channels.
void require_image(const at::Tensor& image);

/// It refers to the tensor's memory, so `image` must outlive it. That may first be replaced by a copy.
Picture picture_of(at::Tensor& image, const ImageForm& form);
/// With the axes that `form` has. Its levels become the picture's.
at::Tensor tensor_of(Picture& picture, ImageForm& form);

/// Null unless the transform is a built-in step.
std::shared_ptr<const ImageStep> image_step_of(const Transform& transform);

}  // namespace hookline
