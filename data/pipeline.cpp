#include <hookline/data/pipeline.h>

#include <hookline/data/image_step.h>
#include <hookline/data/picture_tensors.h>

namespace hookline {

Pipeline::Pipeline(const Config& dataset_config, const Registries& registries) {
  for (const Config& step : dataset_config.get<std::vector<Config>>("pipeline", {})) {
    attempt([&] {
      const std::shared_ptr<const Transform> transform = registries.transforms.build(step);
      steps_.push_back({transform, image_step_of(*transform), step.where()});
    });
  }
}

void Pipeline::apply(Sample& sample, Random& random) const {
  std::optional<Picture> picture;
  run(sample, picture, random);
}

void Pipeline::apply(Sample& sample, Picture picture, Random& random) const {
  std::optional<Picture> held(std::move(picture));
  run(sample, held, random);
}

void Pipeline::run(Sample& sample, std::optional<Picture>& picture, Random& random) const {
  const auto settle = [&] {
    if (picture) sample.set("inputs", tensor_of(*picture));
    picture.reset();
  };
  for (const Step& step : steps_) {
    try {
      if (step.on_picture) {
        if (!picture) picture = picture_of(sample.at("inputs"));
        (*step.on_picture)(*picture, random);
      } else {
        settle();
        step.transform->apply(sample, random);
      }
    } catch (const BrokenImage&) {
      throw;  // It is no fault of the step that first needed the pixels.
    } catch (...) {
      rethrow_with_context(step.place);
    }
  }
  settle();
}

}  // namespace hookline
