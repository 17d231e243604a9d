#pragma once

#include <functional>

#include <hookline/core/random.h>
#include <hookline/core/registries.h>
#include <hookline/data/vision/images/picture.h>

namespace hookline {

/// A built-in transform of a sample's image. Steps in a row pass one Picture along, and need no tensors.
class ImageStep {
 public:
  using Edit = std::function<void(Picture&, Random&)>;

  /// What a pipeline must know to tell whether the step can stand where it does.
  struct Traits {
    /// The last of the ranges that it is defined on.
    Levels takes = Levels::unknown;
    /// Its result has this range, or the later one that it was given.
    Levels gives = Levels::bytes;
    /// The largest number that it paints with, or adds.
    double largest_fill = 0;
    bool loads = false;
    /// Masks move only with the steps after it.
    bool loads_annotations = false;
    /// It rotates, shears or shifts by a matrix, which boxes cannot follow.
    bool warps = false;
    /// It runs a user's transform, which sees the image alone.
    bool has_foreign_step = false;

    /// Makes these the traits of a step that may also run the other.
    void include(const Traits& other);
  };

  explicit ImageStep(Edit edit) : edit_(std::move(edit)) {}
  ImageStep(const Traits& traits, Edit edit) : traits_(traits), edit_(std::move(edit)) {}

  const Traits& traits() const { return traits_; }
  /// Throws unless it is defined on that range.
  void require_levels(Levels levels) const;
  /// Throws no exception of OpenCV's, unless memory runs out.
  void operator()(Picture& picture, Random& random) const;

 private:
  Traits traits_;
  Edit edit_;
};

/// Registers the function that reads a step's options and returns what it does.
void add_image_step(Registry<Transform>& registry, const std::string& name,
                    std::function<ImageStep(const Config&, const Registries&)> read);

inline void add_image_step(Registry<Transform>& registry, const std::string& name,
                           std::function<ImageStep(const Config&)> read) {
  add_image_step(registry, name,
                 [read = std::move(read)](const Config& config, const Registries& /*all*/) { return read(config); });
}

/// Any registered transform, a user's too, as a step within another.
ImageStep build_image_step(const Config& config, const Registries& registries);

}  // namespace hookline
