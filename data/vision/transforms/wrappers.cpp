// The steps that run other steps.

#include <numeric>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

using ImageSteps = std::vector<ImageStep>;

ImageStep::Traits traits_of(const ImageSteps& steps) {
  ImageStep::Traits traits;
  for (const ImageStep& step : steps) traits.include(step.traits());
  return traits;
}

ImageStep in_turn(const ImageSteps& steps) {
  const auto edit = [steps](Picture& picture, Random& random) {
    for (const ImageStep& step : steps) step(picture, random);
  };
  return {traits_of(steps), edit};
}

/// An item of the list that is a list itself becomes one step.
ImageSteps build_steps(const std::vector<Config>& configs, const Registries& registries) {
  ImageSteps steps;
  for (const Config& config : configs) {
    const bool is_list = config.kind() == Value::Kind::list;
    steps.push_back(is_list ? in_turn(build_steps(config.as<std::vector<Config>>(), registries))
                            : build_image_step(config, registries));
    if (steps.back().traits().loads || steps.back().traits().loads_annotations)
      config.fail("a step that loads cannot stand within another; move it out");
  }
  return steps;
}

ImageSteps read_transforms(const Config& config, const Registries& registries) {
  return build_steps(config.get<std::vector<Config>>("transforms"), registries);
}

ImageStep read_random_apply(const Config& config, const Registries& registries) {
  const ImageStep all = in_turn(read_transforms(config, registries));
  const auto edit = [all, chance = read_probability(config, "prob", 0.5)](Picture& picture, Random& random) {
    if (random.chance(chance)) all(picture, random);
  };
  return {all.traits(), edit};
}

ImageStep read_random_choice(const Config& config, const Registries& registries) {
  const ImageSteps steps = read_transforms(config, registries);
  config.require(!steps.empty(), "transforms", "must not be empty");
  auto sums = config.get("prob", std::vector(steps.size(), 1.0));
  config.require(
      !sums.empty() && sums.size() == steps.size() && std::ranges::min(sums) >= 0 && std::ranges::max(sums) > 0, "prob",
      "must have a probability for each of transforms");
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  const auto edit = [steps, sums](Picture& picture, Random& random) {
    steps[std::upper_bound(sums.begin(), sums.end() - 1, random.uniform(0, sums.back())) - sums.begin()](picture,
                                                                                                         random);
  };
  return {traits_of(steps), edit};
}

ImageStep read_random_order(const Config& config, const Registries& registries) {
  const ImageSteps steps = read_transforms(config, registries);
  const auto edit = [steps](Picture& picture, Random& random) {
    std::vector<size_t> left(steps.size());
    std::iota(left.begin(), left.end(), 0);
    for (size_t count = left.size(); count > 0; --count)
      steps[std::exchange(left[random.below(count)], left[count - 1])](picture, random);
  };
  return {traits_of(steps), edit};
}

}  // namespace

void add_step_wrappers(Registry<Transform>& registry) {
  add_image_step(registry, "Compose",
                 [](const Config& config, const Registries& all) { return in_turn(read_transforms(config, all)); });
  add_image_step(registry, "RandomApply", read_random_apply);
  add_image_step(registry, "RandomChoice", read_random_choice);
  add_image_step(registry, "RandomOrder", read_random_order);
}

}  // namespace hookline
