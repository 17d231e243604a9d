#pragma once

#include <hookline/core/log.h>
#include <hookline/data/vision/picture_tensors.h>
#include <hookline/data/vision/transforms/image_step.h>

namespace hookline {

/// What the steps so far are sure to have done to an image. It refuses a step that cannot follow them.
class StepOrder {
 public:
  void pass(const ImageStep& step, const Config& config) {
    const ImageStep::Traits& traits = step.traits();
    if (traits.loads && has_steps_) config.fail("this would discard what the steps before it do; put it first");
    if (is_packed_) config.fail("this step works on images, not tensors; put it before ImageToTensor and PackInputs");
    try {
      step.require_levels(levels_);
    } catch (const Error& error) {
      config.fail(error.what());
    }
    constexpr double kFarOutside = 10;  // Normalized pixels lie within about 3 of 0.
    if (levels_ >= Levels::unit && traits.largest_fill > (levels_ == Levels::unit ? 1 : kFarOutside)) {
      config.locate().warn("it writes numbers such as ", traits.largest_fill,
                           ", as upstream does, but the pixels are no longer 0 to 255 here; put it before ",
                           levels_ == Levels::unit ? "ToTensor" : "Normalize", ", or give it numbers of their range");
    }
    levels_ = traits.loads ? traits.gives : std::max(levels_, traits.gives);
    if (!traits.loads_annotations) has_steps_ = !traits.loads;
  }

  void pass(const AxesStep& step, const Config& config) {
    using enum AxesStep::Kind;
    if (is_packed_ && (step.kind() == image_to_tensor || step.kind() == transpose))
      config.fail("the image is a tensor with its channels first already; remove this step");
    is_packed_ = is_packed_ || step.kind() == image_to_tensor || step.kind() == pack_inputs;
    has_steps_ = true;
  }

  /// Another transform may do anything to the image, but for those that only pick fields.
  void pass_other(const Config& config) {
    const auto type = config.get<std::string>("type");
    if (type != "Collect" && type != "ToTensor") *this = {};
    has_steps_ = true;
  }

 private:
  /// The earliest range that it can have.
  Levels levels_ = Levels::bytes;
  bool is_packed_ = false;
  bool has_steps_ = false;
};

}  // namespace hookline
