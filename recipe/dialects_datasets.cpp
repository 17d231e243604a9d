// Datasets and their pipelines. The canonical spelling is mmcls's.

#include <algorithm>

#include <hookline/recipe/dialects.h>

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
  if (type == "Lighting") return step.with_default("to_rgb", false);
  if (type == "RandAugment") return step.with_default("total_level", 10);
  return step;
}

Config translate_mmengine_dataset(Config dataset) {
  for (const char* key : {"lazy_init", "serialize_data"})
    dataset = ignore_option(dataset, key, "has no effect; the list of images is always compact, and read at the start");
  if (!dataset.has("pipeline")) return dataset;
  Steps steps;
  for (const Config& step : dataset.get<Steps>("pipeline")) {
    step.attempt([&] {
      if (step.has("ignore_empty")) dataset = dataset.with("skip_broken", step.get<Config>("ignore_empty"));
      steps.push_back(translate_mmengine_step(step));
    });
  }
  return dataset.with_list("pipeline", steps);
}

/// torchvision resizes with Pillow, and takes Pillow's numbers for the filters.
Config with_pillow(const Config& step) {
  const std::vector<const char*> filters{"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  Config pillow = step.with_default("backend", "pillow");
  if (!step.peek().get("interpolation").is_number()) return pillow;
  const auto number = step.get<size_t>("interpolation");
  step.require(number < filters.size(), "interpolation", "must be a filter's name, or Pillow's number from 0 to 5");
  return pillow.with("interpolation", Config::from(filters[number]));
}

/// EasyCV's steps are torchvision's, on RGB images, and a few of mmcls's.
Config translate_easycv_step(const Config& step) {
  const auto type = step.get<std::string>("type");
  if (type == "Resize" && step.get<Steps>("size").size() == 1)
    return retyped(with_pillow(step), "ResizeEdge").with("scale", step.get<Steps>("size").front());
  if (type == "Resize" || type == "RandomResizedCrop") return with_pillow(step);
  if (type == "CenterCrop") return renamed(step, "size", "crop_size").with_default("pad_if_needed", true);
  if (type == "RandomCrop" || type == "Pad") return renamed(step, "fill", "pad_val");
  if (type == "RandomHorizontalFlip" || type == "RandomVerticalFlip") {
    return retyped(renamed(step, "p", "flip_prob"), "RandomFlip")
        .with_default("direction", contains(type, "Vertical") ? "vertical" : "horizontal");
  }
  if (type == "ColorJitter") return step.with_default("backend", "pillow").with_default("channel_order", "rgb");
  if (type == "RandomGrayscale") return renamed(step, "p", "gray_prob");
  if (type == "Lighting") {
    // ImageNet's principal components, as in AlexNet, on the scale of bytes.
    return step.with_default("to_rgb", false)
        .with_default("eigval", List{0.2175 * 255, 0.0188 * 255, 0.0045 * 255})
        .with_default("eigvec", List{List{-0.5675, 0.7192, 0.4009}, List{-0.5808, -0.0045, -0.8140},
                                     List{-0.5836, -0.6948, 0.4203}});
  }
  if (type == "MMRandAugment" || type == "MMAutoAugment" || type == "MMRandomErasing")
    return retyped(step, type.c_str() + 2);
  return step;
}

/// ToTensor divides by 255 and moves the channels. Both are put off until the Normalize that follows, to save a pass.
Steps translate_easycv_pipeline(const Steps& theirs, bool has_files) {
  Steps steps;
  if (has_files)
    steps.push_back(
        {{"type", "LoadImageFromFile"}, {"color_type", "color_ignore_orientation"}, {"channel_order", "rgb"}});
  bool owes_tensor = false;
  const auto make_tensor = [&](const Config& normalize) {
    if (!std::exchange(owes_tensor, false)) return;
    steps.push_back(normalize.with_default("divisor", 255).with_default("to_rgb", false));
    steps.push_back({{"type", "ImageToTensor"}, {"keys", "img"}});
  };
  const Config unchanged{{"type", "Normalize"}, {"mean", List{0, 0, 0}}, {"std", List{1, 1, 1}}};
  for (const Config& step : theirs) {
    step.attempt([&] {
      const auto type = step.get<std::string>("type");
      if (type == "Normalize" && owes_tensor) return make_tensor(step);
      if (type != "Lighting") make_tensor(unchanged);
      if (type != "ToTensor") return steps.push_back(translate_easycv_step(step));
      step.reject_unread("ToTensor");
      owes_tensor = true;
    });
  }
  make_tensor(unchanged);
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
