// AutoAugment (Cubuk et al., 2019) and RandAugment (Cubuk et al., 2020), and the policies that recipes name.

#include <algorithm>

#include <hookline/data/builtins.h>
#include <hookline/data/vision/transforms/step_options.h>

namespace hookline {
namespace {

/// The 25 pairs that were learned on ImageNet, at the magnitudes that MMPreTrain uses.
List imagenet_policies() {
  const auto of = [](const char* type, const char* key = nullptr) {
    return [=](double chance, double magnitude = 0) {
      Dict step{{"type", type}, {"prob", chance}};
      if (key != nullptr) step.set(key, magnitude);
      return Value(step);
    };
  };
  const auto equalize = of("Equalize");
  const auto invert = of("Invert");
  const auto stretch = of("AutoContrast");
  const auto poster = of("Posterize", "bits");
  const auto rotate = of("Rotate", "angle");
  const auto solar = of("Solarize", "thr");
  const auto colour = of("ColorTransform", "magnitude");
  const auto contrast = of("Contrast", "magnitude");
  constexpr double kLevels = 256.0 / 9;
  constexpr double kDegrees = 30.0 / 9;
  return {List{poster(0.4, 4), rotate(0.6, 30)},
          List{solar(0.6, 4 * kLevels), stretch(0.6)},
          List{equalize(0.8), equalize(0.6)},
          List{poster(0.6, 5), poster(0.6, 5)},
          List{equalize(0.4), solar(0.2, 5 * kLevels)},
          List{equalize(0.4), rotate(0.8, 8 * kDegrees)},
          List{solar(0.6, 6 * kLevels), equalize(0.6)},
          List{poster(0.8, 6), equalize(1)},
          List{rotate(0.2, 10), solar(0.6, kLevels)},
          List{equalize(0.6), poster(0.4, 5)},
          List{rotate(0.8, 8 * kDegrees), colour(0.4, 0)},
          List{rotate(0.4, 30), equalize(0.6)},
          List{equalize(0), equalize(0.8)},
          List{invert(0.6), equalize(1)},
          List{colour(0.6, 0.4), contrast(1, 0.8)},
          List{rotate(0.8, 8 * kDegrees), colour(1, 0.2)},
          List{colour(0.8, 0.8), solar(0.8, 2 * kLevels)},
          List{of("Sharpness", "magnitude")(0.4, 0.7), invert(0.6)},
          List{of("Shear", "magnitude")(0.6, 0.3 / 9 * 5), equalize(1)},
          List{colour(0.4, 0), equalize(0.6)},
          List{equalize(0.4), solar(0.2, 5 * kLevels)},
          List{solar(0.6, 4 * kLevels), stretch(0.6)},
          List{invert(0.6), equalize(1)},
          List{colour(0.6, 0.4), contrast(1, 0.8)},
          List{equalize(0.8), equalize(0.6)}};
}

/// Operations that all grow stronger with the magnitude.
List increasing_policies(bool is_simple) {
  List steps{Dict{{"type", "AutoContrast"}}, Dict{{"type", "Equalize"}}};
  const auto add = [&](const char* type, double weakest, double strongest, const char* direction = nullptr) {
    Dict step{{"type", type}, {"magnitude_range", List{weakest, strongest}}};
    if (direction != nullptr) step.set("direction", direction);
    steps.emplace_back(step);
  };
  add("Rotate", 0, 30);
  for (const char* direction : {"horizontal", "vertical"}) add("Shear", 0, 0.3, direction);
  if (is_simple) return steps;
  steps.emplace_back(Dict{{"type", "Invert"}});
  add("Posterize", 4, 0);
  add("Solarize", 256, 0);
  add("SolarizeAdd", 0, 110);
  for (const char* type : {"ColorTransform", "Contrast", "Brightness", "Sharpness"}) add(type, 0, 0.9);
  for (const char* direction : {"horizontal", "vertical"}) add("Translate", 0, 0.45, direction);
  return steps;
}

/// `policies`: a list, or the name of one. The first of `named` is the default.
std::vector<Config> read_policies(const Config& config, const OrderedMap<List>& named) {
  const bool is_list = config.peek().get("policies").is(Value::Kind::list);
  const Config listed =
      is_list ? config
              : config.without("policies").with_default("policies", named.at(config.choice("policies", named.keys())));
  auto policies = listed.get<std::vector<Config>>("policies");
  config.require(!policies.empty(), "policies", "must not be empty");
  return policies;
}

/// Gives an operation those of the `hparams` that it takes and does not set itself.
ImageStep build_operation(Config operation, const Config& hparams, const Registries& registries) {
  const auto type = operation.get<std::string>("type");
  const bool warps = type == "Shear" || type == "Translate" || type == "Rotate";
  for (const auto& [key, takes_it] : {std::pair{"pad_val", warps || type == "Cutout"}, {"interpolation", warps}}) {
    if (takes_it && hparams.has(key) && !operation.has(key)) operation = operation.with(key, hparams.unread(key));
  }
  return build_image_step(operation, registries);
}

Config read_hparams(const Config& config) {
  Config hparams = config.section("hparams");
  read_colour(hparams, "pad_val", 128);
  read_interpolation(hparams, "nearest");
  return hparams;
}

ImageStep read_auto_augment(const Config& config, const Registries& registries) {
  const Config hparams = read_hparams(config);
  ImageStep::Traits traits;
  std::vector<std::vector<ImageStep>> policies;
  for (const Config& policy : read_policies(config, {{"imagenet", imagenet_policies()}})) {
    policies.emplace_back();
    for (const Config& operation : policy.as<std::vector<Config>>())
      traits.include(policies.back().emplace_back(build_operation(operation, hparams, registries)).traits());
  }
  const auto edit = [policies](Picture& picture, Random& random) {
    for (const ImageStep& step : policies[random.below(policies.size())]) step(picture, random);
  };
  return {traits, edit};
}

ImageStep read_rand_augment(const Config& config, const Registries& registries) {
  const Config hparams = read_hparams(config);
  ImageStep::Traits traits;
  const int count = config.get<int>("num_policies");
  config.require(count >= 0, "num_policies", "must not be negative");
  config.get<double>("magnitude_level");
  const Config levels = config.with_default("total_level", 30).with_default("magnitude_std", 0);
  std::vector<ImageStep> operations;
  for (Config operation : read_policies(config, {{"timm_increasing", increasing_policies(false)},
                                                 {"simple_increasing", increasing_policies(true)}})) {
    for (const char* key : {"magnitude_level", "total_level", "magnitude_std"}) {
      const auto shared = levels.get<Config>(key);
      if (operation.has("magnitude_range")) operation = operation.with(key, shared);
    }
    operations.push_back(build_operation(operation, hparams, registries));
    if (count > 0) traits.include(operations.back().traits());
  }
  const auto edit = [operations, count](Picture& picture, Random& random) {
    for (int i = 0; i < count; ++i) operations[random.below(operations.size())](picture, random);
  };
  return {traits, edit};
}

}  // namespace

void add_augment_policies(Registry<Transform>& registry) {
  add_image_step(registry, "AutoAugment", read_auto_augment);
  add_image_step(registry, "RandAugment", read_rand_augment);
}

}  // namespace hookline
