#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <hookline/core/dataset.h>
#include <hookline/core/registries.h>

namespace hookline {

class AxesStep;
class ImageStep;
class Picture;

/// The transforms under a dataset's `pipeline` key, applied in order. Built-in steps follow where the image's channels
/// are and what range its numbers have, and one that cannot stand where it does is refused.
class HOOKLINE_API Pipeline final : public Transform {
 public:
  Pipeline() = default;
  /// `roles` names the fields that must move with the image. A step that cannot move one of them is refused.
  Pipeline(const Config& dataset_config, const Registries& registries, const FieldRoles& roles = {});

  bool empty() const { return steps_.empty(); }

  /// Whether a step may move the fields that have roles. Those before a LoadAnnotations do not.
  bool moves_annotations() const;
  void apply(Sample& sample, Random& random) const override;
  bool supports(FieldRole role) const override;
  /// For a sample whose "inputs" are still a file. They are decoded as late and as little as the steps allow.
  void apply(Sample& sample, Picture picture, Random& random) const;

 private:
  struct Step {
    std::shared_ptr<const Transform> transform;
    /// The same step, if it can work on a picture.
    std::shared_ptr<const ImageStep> on_picture;
    /// Or if it moves the image's axes.
    const AxesStep* on_axes;
    std::string place;
  };

  void run(Sample& sample, std::optional<Picture>& picture, Random& random) const;

  std::vector<Step> steps_;
  FieldRoles roles_;
  size_t first_annotated_step_ = 0;
};

}  // namespace hookline
