#include <hookline/data/pipeline.h>

namespace hookline {

Pipeline::Pipeline(const Config& dataset_config, const Registries& registries) {
  for (const Config& step : dataset_config.get<std::vector<Config>>("pipeline", {})) {
    attempt([&] { steps_.push_back({registries.transforms.build(step), step.where()}); });
  }
}

void Pipeline::apply(Sample& sample, Random& random) const {
  for (const Step& step : steps_) {
    try {
      step.transform->apply(sample, random);
    } catch (...) {
      rethrow_with_context(step.place);
    }
  }
}

}  // namespace hookline
