// Datasets and their pipelines. The canonical spelling is mmcls's.

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

using Steps = std::vector<Config>;

/// Turns [width, height] into [height, width].
Config with_sides_swapped(const Config& step, const char* key) {
  if (!step.peek().get(key).is(Value::Kind::list)) return step;
  auto sides = step.get<Steps>(key);
  std::ranges::reverse(sides);
  return step.with_list(key, sides);
}

/// A step that has mmcls's spelling already keeps its meaning.
Config translate_mmengine_step(const Config& step) {
  const auto type = step.get<std::string>("type");
  if (type == "RandomResizedCrop" && !step.has("size")) {
    step.get<Config>("scale");
    return renamed(renamed(renamed(step, "scale", "size"), "crop_ratio_range", "scale"), "aspect_ratio_range", "ratio");
  }
  if (type == "Resize") return renamed(with_sides_swapped(step, "scale"), "scale", "size");
  if (type == "RandomCrop") return renamed(step, "crop_size", "size").with_default("pad_just_enough", true);
  if (type == "CenterCrop") return with_sides_swapped(step, "crop_size");
  if (type == "Pad") return with_sides_swapped(step, "size");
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
  return step;
}

Config translate_mmengine_dataset(Config dataset) {
  for (const char* key : {"lazy_init", "serialize_data"})
    dataset = ignore_option(dataset, key, "has no effect; the list of images is always compact, and read at the start");
  if (!dataset.has("pipeline")) {
    const Value type = dataset.peek().get("type");
    if (type == Value("CustomDataset") || type == Value("ImageNet") || type == Value("ImageNet21k") ||
        type == Value("CUB"))
      dataset.locate("pipeline").warn("is missing; most models need one with Resize and PackInputs");
    return dataset;
  }
  Steps steps;
  for (const Config& step : dataset.get<Steps>("pipeline")) {
    step.attempt([&] {
      if (step.has("ignore_empty")) dataset = dataset.with("skip_broken", step.get<Config>("ignore_empty"));
      steps.push_back(translate_mmengine_step(step));
    });
  }
  return dataset.with_list("pipeline", steps);
}

/// torchvision takes Pillow's numbers for the filters.
Config with_filter(const Config& step, const char* backend) {
  const std::vector<const char*> filters{"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  Config ours = step.with_default("backend", backend);
  if (!step.peek().get("interpolation").is_number()) return ours;
  const auto number = step.get<size_t>("interpolation");
  step.require(number < filters.size(), "interpolation", "must be a filter's name, or Pillow's number from 0 to 5");
  return ours.with("interpolation", Config::from(filters[number]));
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

/// EasyCV's steps are torchvision's, on RGB images or after ToTensor on tensors, and a few of mmcls's, on images.
/// `is_divided` says whether the pixels have left the scale of bytes.
Config translate_easycv_step(const Config& step, bool is_divided) {
  const auto type = step.get<std::string>("type");
  const bool is_mmcls = type == "MMRandAugment" || type == "MMAutoAugment" || type == "MMRandomErasing";
  if (is_divided && (is_mmcls || type == "Shear" || type == "Translate" || type == "Rotate" || type == "Cutout"))
    step.fail("this step works on images, not tensors; put it before ToTensor");
  if (is_mmcls) return retyped(step, type.c_str() + 2);
  // Before ToTensor, these two mean what they do in mmcls if they are spelled so.
  const bool is_erasing = type == "RandomErasing";
  if (!is_divided && ((type == "Normalize" && !step.has("to_rgb")) ||
                      (is_erasing && (step.has("p") || step.has("scale") || step.has("ratio") || step.has("value")))))
    step.fail("this step works on tensors; put it after ToTensor");
  if (type == "Normalize") return translate_torchvision_normalize(step);
  if (is_erasing && is_divided) return translate_torchvision_erasing(step);
  if (is_erasing || type == "AutoAugment")
    step.locate().warn("this is run as MM", type, " here, which differs from torchvision's; write that");
  const char* backend = is_divided ? "torch" : "pillow";
  if (type == "Resize" && step.get<Steps>("size").size() == 1)
    return retyped(with_filter(step, backend), "ResizeEdge").with("scale", step.get<Steps>("size").front());
  if (type == "Resize" || type == "RandomResizedCrop") return with_filter(step, backend);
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
    const double white = is_divided ? 1 : 255;
    return step.with_default("to_rgb", false)
        .with_default("eigval", List{0.2175 * white, 0.0188 * white, 0.0045 * white})
        .with_default("eigvec", List{List{-0.5675, 0.7192, 0.4009}, List{-0.5808, -0.0045, -0.8140},
                                     List{-0.5836, -0.6948, 0.4203}});
  }
  return step;
}

/// ToTensor divides by 255 and moves the channels. Both are put off until the Normalize that follows, to save a pass.
Steps translate_easycv_pipeline(const Steps& theirs, bool has_files) {
  Steps steps;
  if (has_files)
    steps.push_back(
        {{"type", "LoadImageFromFile"}, {"color_type", "color_ignore_orientation"}, {"channel_order", "rgb"}});
  std::optional<Config> owed;
  bool is_divided = false;
  const auto make_tensor = [&](const std::optional<Config>& normalize) {
    if (!owed) return;
    const Config division =
        normalize ? *normalize : retyped(*owed, "Normalize").with_default("mean", 0).with_default("std", 1);
    steps.push_back(translate_torchvision_normalize(division).with_default("divisor", 255));
    steps.push_back(retyped(*owed, "Transpose").with_default("keys", "img").with_default("order", List{2, 0, 1}));
    owed.reset();
    is_divided = true;
  };
  for (const Config& step : theirs) {
    step.attempt([&] {
      const auto type = step.get<std::string>("type");
      if (type == "Normalize" && owed) return make_tensor(step);
      if (type != "Lighting") make_tensor(std::nullopt);
      if (type != "ToTensor") return steps.push_back(translate_easycv_step(step, is_divided));
      if (is_divided) step.fail("the image is a tensor already; remove this step");
      step.reject_unread("ToTensor");
      owed = step;
    });
  }
  make_tensor(std::nullopt);
  return steps;
}

Config translate_cls_dataset(const Config& dataset) {
  const OrderedMap<const char*> our_types{{"ClsSourceImageList", "ImageLists"},
                                          {"ClsSourceCifar10", "CIFAR10"},
                                          {"ClsSourceCifar100", "CIFAR100"},
                                          {"ClsSourceCUB", "CUB"}};
  const auto source = dataset.get<Config>("data_source");
  const auto type = source.get<std::string>("type");
  source.require(our_types.contains(type), "type", "unknown data source; " + suggest(type, our_types.keys()));
  const bool has_files = !contains(type, "Cifar");
  Config result = retyped(has_files ? source : renamed(source, "root", "data_root"), our_types.at(type));
  for (const std::string& key : dataset.keys()) {
    if (key != "type" && key != "data_source" && !result.has(key)) result = result.with(key, dataset.unread(key));
  }
  return result.with_list("pipeline", translate_easycv_pipeline(dataset.get<Steps>("pipeline"), has_files));
}

}  // namespace

Config translate_dataset(const Config& dataset, const std::string& dialect) {
  if (dialect == "mmengine") return translate_mmengine_dataset(dataset);
  return dataset.peek().get("type") == Value("ClsDataset") ? translate_cls_dataset(dataset) : dataset;
}

}  // namespace hookline
