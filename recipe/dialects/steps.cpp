#include <hookline/recipe/dialects/steps.h>

#include <algorithm>

namespace hookline {
namespace {

/// Turns [width, height] into [height, width].
Config with_sides_swapped(const Config& step, const char* key) {
  if (!step.peek().get(key).is(Value::Kind::list)) return step;
  auto sides = step.get<Steps>(key);
  std::ranges::reverse(sides);
  return step.with_list(key, sides);
}

/// `pad_val` may have a value for the image and one for the mask.
Config translate_mmengine_pad(const Config& step) {
  Config ours = with_sides_swapped(step, "size");
  if (!step.peek().get("pad_val").is(Value::Kind::dict)) return ours;
  const Config values = step.section("pad_val");
  ours = ours.without("pad_val");
  for (const auto& [theirs, key] : {std::pair{"img", "pad_val"}, {"seg", "seg_pad_val"}}) {
    if (const auto value = values.get_optional<Config>(theirs)) ours = ours.with(key, *value);
  }
  values.reject_unread("pad_val");
  return ours;
}

/// `auto_pad` pads below and to the right.
Steps translate_mmengine_center_crop(const Config& step) {
  const Config crop = with_sides_swapped(step, "crop_size");
  if (!step.get("auto_pad", false)) {
    if (step.get_optional<Value>("pad_cfg").value_or(Dict{{"type", "Pad"}}) != Value(Dict{{"type", "Pad"}}))
      step.locate("pad_cfg").warn("has no effect, here or upstream, without auto_pad");
    return {crop};
  }
  const Config pad = step.section("pad_cfg").with_default("type", "Pad");
  pad.choice("type", {"Pad"});
  return {translate_mmengine_pad(ignore_option(pad, "size", "has no effect, here or upstream"))
              .with("size", crop.get<Config>("crop_size")),
          crop.without("pad_cfg")};
}

Config translate_random_resized_crop(const Config& step) {
  step.get<Config>("scale");
  return renamed(renamed(renamed(step, "scale", "size"), "crop_ratio_range", "scale"), "aspect_ratio_range", "ratio");
}

/// A step that has mmcls's spelling already keeps its meaning.
Config respell_mmengine_step(const Config& step, const Registries& registries) {
  const auto type = step.get<std::string>("type");
  if (type == "RandomResizedCrop" && !step.has("size")) return translate_random_resized_crop(step);
  if (type == "Resize") return renamed(with_sides_swapped(step, "scale"), "scale", "size");
  if (type == "RandomCrop") return renamed(step, "crop_size", "size").with_default("pad_just_enough", true);
  if (type == "Pad") return translate_mmengine_pad(step);
  if (type == "RandomFlip") return renamed(step, "prob", "flip_prob");
  if (type == "ColorJitter") return step.with_default("backend", "pillow");
  if (type == "Lighting") return step.with_default("to_rgb", false).with_default("keep_dtype", true);
  if (type == "RandomGrayscale" && !step.has("gray_prob")) {
    // With no options at all, upstream's would give batches of unequal channels.
    return renamed(step, "prob", "gray_prob")
        .with_default("channel_weights", List{1, 1, 1})
        .with_default("keep_channels", !step.has("prob"));
  }
  if (type == "RandAugment") return step.with_default("total_level", 10);
  if (is_the_users(step, registries.transforms)) return step;
  if (type == "ToPIL" || type == "ToNumpy") return retyped(step, type == "ToPIL" ? "NumpyToPIL" : "PILToNumpy");
  if (type == "EfficientNetCenterCrop" || type == "EfficientNetRandomCrop") {
    const Config crop = contains(type, "Center") ? retyped(step, "CenterCrop")
                                                 : retyped(translate_random_resized_crop(step), "RandomResizedCrop");
    return crop.with_default("efficientnet_style", true).with_default("interpolation", "bicubic");
  }
  constexpr std::string_view kTorchvision = "torchvision/";
  if (!type.starts_with(kTorchvision)) return step;
  const std::string name = type.substr(kTorchvision.size());
  step.require(!contains(name, "Tensor") && name != "Normalize" && name != "RandomErasing", "type",
               "works on tensors, which is not supported in this dialect; use PackInputs, the data_preprocessor and "
               "RandomErasing");
  return translate_torchvision_step(retyped(step, name.c_str()), registries, /*is_tensor=*/false);
}

}  // namespace

Steps translate_steps(const Steps& theirs, const Registries& registries, const StepTranslation& translate) {
  Steps steps;
  for (const Config& given : theirs) {
    given.attempt([&] {
      if (given.kind() == Value::Kind::list) {
        return steps.push_back(Config{{"type", "Compose"}}.with_list(
            "transforms", translate_steps(given.as<Steps>(), registries, translate)));
      }
      for (const Config& step : translate(given)) {
        const bool wraps = step.has("transforms") && registries.transforms.is_builtin(type_named_in(step));
        if (!wraps) {
          steps.push_back(step);
          continue;
        }
        // Each item stays one, since a wrapper may choose among them.
        Steps inner;
        for (const Config& item : step.get<Steps>("transforms")) {
          const Steps parts = translate_steps({item}, registries, translate);
          inner.push_back(parts.size() == 1 ? parts.front()
                                            : Config{{"type", "Compose"}}.with_list("transforms", parts));
        }
        steps.push_back(step.with_list("transforms", inner));
      }
    });
  }
  return steps;
}

Steps translate_mmengine_step(const Config& step, const Registries& registries) {
  if (step.get<std::string>("type") == "CenterCrop") return translate_mmengine_center_crop(step);
  return {respell_mmengine_step(step, registries)};
}

}  // namespace hookline
