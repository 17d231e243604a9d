// EasyCV's steps are torchvision's, on RGB images or after ToTensor on tensors, and a few of mmcls's, on images.

#include <algorithm>

#include <hookline/recipe/dialects/steps.h>

namespace hookline {
namespace {

/// torchvision takes Pillow's numbers for the filters.
Config with_named_filter(const Config& step) {
  const std::vector<const char*> filters{"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  if (!step.peek().get("interpolation").is_number()) return step;
  const auto number = step.get<size_t>("interpolation");
  step.require(number < filters.size(), "interpolation", "must be a filter's name, or Pillow's number from 0 to 5");
  return step.with("interpolation", Config::from(filters[number]));
}

Config translate_torchvision_resize(const Config& step, bool is_tensor) {
  // Pillow always filters, whatever this says.
  const bool filters = step.with_default("antialias", true).get<bool>("antialias") || !is_tensor;
  step.require(filters, "antialias", "is not supported without its filter; set it to true, or resize before ToTensor");
  Config ours = with_named_filter(step).with_default("backend", is_tensor ? "torch" : "pillow");
  if (type_named_in(step) != "Resize" || step.get<Steps>("size").size() != 1) return ours;
  return retyped(ours, "ResizeEdge").with("scale", step.get<Steps>("size").front());
}

/// It turns the other way than RandomAffine.
Config translate_random_rotation(const Config& step) {
  const auto degrees = step.get<std::vector<double>>("degrees");
  const Value turned = degrees.size() == 2 ? Value(List{-degrees[1], -degrees[0]}) : step.peek().get("degrees");
  return retyped(step, "RandomAffine").without("degrees").with_default("degrees", turned);
}

/// Those that are one of our steps under another name, or with other names for their options.
std::optional<Config> as_other_step(const Config& step, const std::string& type, const char* backend) {
  const auto by_chance = [&](const char* ours) { return retyped(renamed(step, "p", "prob"), ours); };
  const auto with_fill = [](const Config& warp) { return renamed(with_named_filter(warp), "fill", "pad_val"); };
  if (type == "RandomApply" || type == "RandomAppliedTrans") return by_chance("RandomApply");
  if (type == "RandomChoice") return by_chance("RandomChoice");
  if (type == "RandomInvert") return by_chance("Invert");
  if (type == "RandomEqualize") return by_chance("Equalize");
  if (type == "RandomAutocontrast") return by_chance("AutoContrast");
  if (type == "RandomPosterize") return by_chance("Posterize");
  if (type == "RandomSolarize") return renamed(by_chance("Solarize"), "threshold", "thr");
  if (type == "Solarization")
    return renamed(retyped(step, "Solarize"), "threshold", "thr").with_default("thr", 128).with_default("prob", 1);
  if (type == "RandomAdjustSharpness") {
    const double magnitude = step.get<double>("sharpness_factor") - 1;
    return by_chance("Sharpness")
        .with_default("magnitude", magnitude)
        .with_default("random_negative_prob", 0)
        .with_default("backend", "pillow");
  }
  if (type == "Grayscale") {
    const int channels = step.get("num_output_channels", 1);
    step.require(channels == 1 || channels == 3, "num_output_channels", "must be 1 or 3");
    return retyped(step, "RandomGrayscale")
        .with_default("gray_prob", 1)
        .with_default("keep_channels", channels == 3)
        .with_default("backend", backend);
  }
  if (type == "RandomRotation") return with_fill(translate_random_rotation(step));
  if (type == "RandomAffine") return with_fill(step);
  if (type == "RandomPerspective") return with_fill(by_chance("RandomPerspective"));
  // These three are mmcls's if they are spelled so.
  if (step.has("policies") || step.has("hparams") || step.has("num_policies") || step.has("radius") ||
      step.has("magnitude_range"))
    return std::nullopt;
  if (type == "GaussianBlur") return retyped(step, "torchvision/GaussianBlur");
  if (type == "AutoAugment" || type == "RandAugment" || type == "TrivialAugmentWide")
    return with_fill(retyped(step, ("torchvision/" + type).c_str()));
  return std::nullopt;
}

constexpr const char* kNeverInPlace = "has no effect; a step reuses the image's memory wherever it can";

Config translate_torchvision_normalize(const Config& step) {
  return ignore_option(step, "inplace", kNeverInPlace).with_default("to_rgb", false);
}

Config translate_torchvision_erasing(const Config& step) {
  Config ours =
      renamed(renamed(ignore_option(step, "inplace", kNeverInPlace), "p", "erase_prob"), "ratio", "aspect_range")
          .with_default("aspect_range", List{0.3, 3.3})
          .with_default("max_area_ratio", 0.33)
          .with_default("torchvision_style", true);
  if (step.has("scale")) {
    const auto ends = step.get<Steps>("scale");
    step.require(ends.size() == 2, "scale", "must be [low, high]");
    ours = ours.without("scale").with("min_area_ratio", ends[0]).with("max_area_ratio", ends[1]);
  }
  if (!step.peek().get("value").is(Value::Kind::text))
    return renamed(ours, "value", "fill_color").with_default("fill_color", 0);
  step.choice("value", {"random"});
  return ours.without("value").with_default("mode", "rand").with_default("fill_color", 0).with_default("fill_std", 1);
}

}  // namespace

Config translate_torchvision_step(const Config& step, const Registries& registries, bool is_tensor) {
  const auto type = step.get<std::string>("type");
  const bool is_mmcls = type == "MMRandAugment" || type == "MMAutoAugment" || type == "MMRandomErasing";
  if (is_tensor && (is_mmcls || type == "Shear" || type == "Translate" || type == "Rotate" || type == "Cutout"))
    step.fail("this step works on images, not tensors; put it before ToTensor");
  if (is_mmcls) return retyped(step, type.c_str() + 2);
  // Before ToTensor, these two mean what they do in mmcls if they are spelled so.
  const bool is_erasing = type == "RandomErasing";
  if (!is_tensor && ((type == "Normalize" && !step.has("to_rgb")) ||
                     (is_erasing && (step.has("p") || step.has("scale") || step.has("ratio") || step.has("value")))))
    step.fail("this step works on tensors; put it after ToTensor");
  if (type == "Normalize") return translate_torchvision_normalize(step);
  if (is_erasing && is_tensor) return translate_torchvision_erasing(step);
  const char* backend = is_tensor ? "torch" : "pillow";
  if (const auto other = is_the_users(step, registries.transforms) ? std::nullopt : as_other_step(step, type, backend))
    return *other;
  if (is_erasing || type == "AutoAugment")
    step.locate().warn("this is run as MM", type, " here, which differs from torchvision's; write that");
  if (type == "Resize" || type == "RandomResizedCrop") return translate_torchvision_resize(step, is_tensor);
  if (type == "CenterCrop") return renamed(step, "size", "crop_size").with_default("pad_if_needed", true);
  if (type == "RandomCrop" || type == "Pad") return renamed(step, "fill", "pad_val");
  if (type == "RandomHorizontalFlip" || type == "RandomVerticalFlip") {
    return retyped(renamed(step, "p", "flip_prob"), "RandomFlip")
        .with_default("direction", contains(type, "Vertical") ? "vertical" : "horizontal");
  }
  if (type == "ColorJitter") return step.with_default("backend", backend).with_default("channel_order", "rgb");
  if (type == "RandomGrayscale") return renamed(step, "p", "gray_prob").with_default("backend", backend);
  if (type == "Lighting") {
    // ImageNet's principal components, as in AlexNet.
    const double white = is_tensor ? 1 : 255;
    return step.with_default("to_rgb", false)
        .with_default("eigval", List{0.2175 * white, 0.0188 * white, 0.0045 * white})
        .with_default("eigvec", List{List{-0.5675, 0.7192, 0.4009}, List{-0.5808, -0.0045, -0.8140},
                                     List{-0.5836, -0.6948, 0.4203}});
  }
  return step;
}

/// ToTensor divides by 255 and moves the channels. Both are put off until the Normalize that follows, to save a pass.
Steps translate_easycv_pipeline(const Steps& theirs, const Registries& registries, bool has_files) {
  Steps steps;
  if (has_files)
    steps.push_back(
        {{"type", "LoadImageFromFile"}, {"color_type", "color_ignore_orientation"}, {"channel_order", "rgb"}});
  std::optional<Config> owed;
  bool is_tensor = false;
  const auto make_tensor = [&](const std::optional<Config>& normalize) {
    if (!owed) return;
    const Config division =
        normalize ? *normalize : retyped(*owed, "Normalize").with_default("mean", 0).with_default("std", 1);
    steps.push_back(translate_torchvision_normalize(division).with_default("divisor", 255));
    steps.push_back(retyped(*owed, "Transpose").with_default("keys", "img").with_default("order", List{2, 0, 1}));
    owed.reset();
    is_tensor = true;
  };
  for (const Config& step : theirs) {
    step.attempt([&] {
      const auto type = step.get<std::string>("type");
      if (type == "Normalize" && owed) return make_tensor(step);
      if (type != "Lighting") make_tensor(std::nullopt);
      if (type != "ToTensor") {
        const auto translate = [&](const Config& each) {
          return Steps{translate_torchvision_step(each, registries, is_tensor)};
        };
        std::ranges::copy(translate_steps({step}, registries, translate), std::back_inserter(steps));
        return;
      }
      if (is_tensor) step.fail("the image is a tensor already; remove this step");
      step.reject_unread("ToTensor");
      owed = step;
    });
  }
  make_tensor(std::nullopt);
  return steps;
}

}  // namespace hookline
