#pragma once

#include <functional>

#include <hookline/core/random.h>
#include <hookline/core/registries.h>
#include <hookline/data/images/picture.h>

namespace hookline {

/// A built-in transform of a sample's image. Steps in a row pass one Picture along, and need no tensors.
class ImageStep {
 public:
  using Edit = std::function<void(Picture&, Random&)>;

  explicit ImageStep(Edit edit) : edit_(std::move(edit)) {}
  void operator()(Picture& picture, Random& random) const { edit_(picture, random); }

 private:
  Edit edit_;
};

/// Registers the function that reads a step's options and returns what it does.
void add_image_step(Registry<Transform>& registry, const std::string& name,
                    std::function<ImageStep::Edit(const Config&, const Registries&)> read);

inline void add_image_step(Registry<Transform>& registry, const std::string& name,
                           std::function<ImageStep::Edit(const Config&)> read) {
  add_image_step(registry, name,
                 [read = std::move(read)](const Config& config, const Registries& /*all*/) { return read(config); });
}

/// Any registered transform, a user's too, as a step within another.
ImageStep::Edit build_image_step(const Config& config, const Registries& registries);

}  // namespace hookline
