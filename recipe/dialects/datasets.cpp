// Datasets, and those that wrap others. The canonical spelling is mmcls's.

#include <hookline/data/vision/datasets/seg_dataset.h>
#include <hookline/recipe/dialects/steps.h>

namespace hookline {
namespace {

Config translate_mmengine_dataset(Config dataset, const Registries& registries) {
  if (registries.datasets.is_builtin(type_named_in(dataset)) &&
      dataset.peek().get("data_prefix").is(Value::Kind::dict)) {
    const Config folders = dataset.section("data_prefix");
    dataset = dataset.with("data_prefix", folders.with_default("img_path", "").get<Config>("img_path"));
    folders.reject_unread("data_prefix");
  }
  if (!dataset.has("pipeline")) {
    const Value type = dataset.peek().get("type");
    if (type == Value("CustomDataset") || type == Value("ImageNet") || type == Value("ImageNet21k") ||
        type == Value("CUB"))
      dataset.locate("pipeline").warn("is missing; most models need one with Resize and PackInputs");
    return dataset;
  }
  const Steps steps = translate_steps(dataset.get<Steps>("pipeline"), registries, [&](const Config& step) {
    if (step.has("ignore_empty")) dataset = dataset.with("skip_broken", step.get<Config>("ignore_empty"));
    step.get_optional<Value>("ignore_empty");
    return translate_mmengine_step(step, registries);
  });
  return dataset.with_list("pipeline", steps);
}

Config translate_cls_dataset(const Config& dataset, const Registries& registries) {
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
  return result.with_list("pipeline", translate_easycv_pipeline(dataset.get<Steps>("pipeline"), registries, has_files));
}

/// The key under which a built-in wrapper has its datasets, or null.
const char* wrapped_key(const Config& dataset, const Registries& registries) {
  const std::string type = type_named_in(dataset);
  if (!registries.datasets.is_builtin(type)) return nullptr;
  if (type == "ConcatDataset") return "datasets";
  return type == "RepeatDataset" || type == "ClassBalancedDataset" || type == "KFoldDataset" || type == "Subset"
             ? "dataset"
             : nullptr;
}

Config translate_wrapper(Config wrapper, const std::string& key, const RecipeSpec& spec, bool is_for_testing) {
  const bool is_older = spec.dialect != "mmengine";
  const bool has_folds = type_named_in(wrapper) == "KFoldDataset";
  if (has_folds && is_for_testing && is_older) wrapper = wrapper.with_default("test_mode", true);
  if (has_folds && is_for_testing && wrapper.peek().get("test_mode") != Value(true))
    wrapper.locate().warn("evaluates on the folds for training, here and upstream; set test_mode to true");
  std::vector<Config> parts;
  for (const Config& part : wrapper.get<std::vector<Config>>(key))
    parts.push_back(translate_dataset(part, spec, is_for_testing && !has_folds));
  if (key == "dataset")
    return parts.size() == 1 ? wrapper.with(key, parts.front())
                             : wrapper.with(key, Config{{"type", "ConcatDataset"}}.with_list("datasets", parts));
  const bool is_separate = wrapper.get("separate_eval", is_older) && is_for_testing;
  return wrapper.with_list(key, parts).with("separate_eval", Config::from(is_separate));
}

/// MMSegmentation 0.x takes lists of folders and splits, each item of which is a dataset.
std::vector<Config> split_by_folders(const Config& dataset) {
  std::vector<Config> parts;
  for (const char* key : {"img_dir", "ann_dir", "split"}) {
    if (!dataset.peek().get(key).is(Value::Kind::list)) continue;
    const auto items = dataset.get<std::vector<Config>>(key);
    dataset.require(!items.empty() && (parts.empty() || parts.size() == items.size()), key,
                    "must have one item for each dataset");
    parts.resize(items.size(), dataset.without("separate_eval"));
    for (size_t i = 0; i < items.size(); ++i) parts[i] = parts[i].with(key, items[i]);
  }
  return parts;
}

}  // namespace

Config translate_dataset(const Config& given, const RecipeSpec& spec, bool is_for_testing) {
  const Registries& registries = *spec.registries;
  const Config joined{{"type", "ConcatDataset"}};
  if (given.kind() == Value::Kind::list)
    return translate_wrapper(joined.with("datasets", given), "datasets", spec, is_for_testing);
  if (const char* key = wrapped_key(given, registries)) return translate_wrapper(given, key, spec, is_for_testing);

  Config dataset = is_for_testing ? given.with_default("test_mode", true) : given;
  const std::string type = type_named_in(dataset);
  const bool is_builtin = registries.datasets.is_builtin(type);
  if (is_builtin && dataset.get_optional<Config>("indices")) {
    return Config{{"type", "Subset"}}
        .with("indices", dataset.unread("indices"))
        .with("dataset", translate_dataset(dataset.without("indices"), spec, is_for_testing));
  }
  for (const char* key : {"lazy_init", "serialize_data"}) {
    if (spec.dialect == "mmengine")
      dataset =
          ignore_option(dataset, key, "has no effect; the list of images is always compact, and read at the start");
  }
  if (is_builtin && (is_seg_dataset(type) || (type == "CustomDataset" && dataset.has("img_dir")))) {
    const std::vector<Config> parts = split_by_folders(dataset);
    if (parts.empty()) return translate_seg_dataset(dataset, spec);
    return translate_dataset(
        joined.with_list("datasets", parts).with_default("separate_eval", dataset.get("separate_eval", true)), spec,
        is_for_testing);
  }
  if (spec.dialect == "mmengine") return translate_mmengine_dataset(dataset, registries);
  return type == "ClsDataset" ? translate_cls_dataset(dataset, registries) : dataset;
}

Config innermost_dataset(const Config& dataset, const Registries& registries) {
  const char* key = wrapped_key(dataset, registries);
  const std::vector<Config> parts = key != nullptr ? dataset.get<std::vector<Config>>(key) : std::vector<Config>();
  return parts.empty() ? dataset : innermost_dataset(parts.front(), registries);
}

}  // namespace hookline
