// MMSegmentation's models, datasets and steps. The canonical spelling is that of its version 1.

#include <hookline/core/json.h>
#include <hookline/recipe/dialects/steps.h>

namespace hookline {
namespace {

/// Its ResNet and MobileNetV2 have other defaults than mmcls's, and the former other names for some parameters.
Config translate_seg_backbone(Config backbone, const Config& model) {
  const std::string type = type_named_in(backbone);
  backbone.require(!backbone.has("pretrained") || !model.has("pretrained"), "pretrained",
                   "is set in the model too; keep one of them");
  backbone.require(type != "VisionTransformer" || backbone.has("arch"), "type",
                   "MMSegmentation's own ViT is not built in; run python -m hookline");
  const bool has_rules = backbone.has("init_cfg");
  for (const Config& owner : {model, backbone}) {
    if (const auto file = owner.get_optional<Config>("pretrained")) backbone = with_pretrained(backbone, *file);
  }
  if (type == "MobileNetV2")
    return backbone.with_default("with_last_conv", false).with_default("out_indices", List{1, 2, 4, 6});
  if (type != "ResNet" && type != "ResNetV1c" && type != "ResNetV1d" && type != "ResNeXt") return backbone;
  if (has_rules && backbone.get("zero_init_residual", true))
    backbone = backbone.with("zero_init_residual", Config::from(false));
  // Upstream takes a null for its default.
  if (!backbone.get_optional<Config>("init_cfg")) backbone = backbone.without("init_cfg");
  List stages;
  for (int stage = 0; stage < std::min(backbone.get("num_stages", 4), 4); ++stage) stages.emplace_back(stage);
  return renamed(backbone, "base_width", "width_per_group")
      .with_default("groups", 1)
      .with_default("naming", "flat")
      .with_default("out_indices", stages);
}

/// In version 0.x, class weights do not enter a mean's divisor, and Dice is of each class.
Config translate_older_head(const Config& head) {
  if (!head.has("loss_decode")) return head;
  std::vector<Config> losses;
  for (const Config& loss : head.get<std::vector<Config>>("loss_decode")) {
    const std::string type = type_named_in(loss);
    losses.push_back(type == "DiceLoss"           ? loss.with_default("per_class", true)
                     : type == "CrossEntropyLoss" ? loss.with_default("avg_by_class_weight", false)
                                                  : loss);
  }
  return head.with_list("loss_decode", losses);
}

/// Version 0.x has one step for a fixed size, and for each kind of random one.
Config translate_older_resize(const Config& step) {
  Config ours = step.with_default("keep_ratio", true).without("img_scale");
  const bool picks = step.choice("multiscale_mode", {"range", "value"}) == "value";
  const std::optional<Config> given = step.get_optional<Config>("img_scale");
  std::vector<Config> sizes = given ? given->as<Steps>() : Steps();
  if (given && !sizes.empty() && sizes.front().kind() != Value::Kind::list) sizes = {*given};
  if (step.get_optional<Config>("ratio_range") || sizes.empty()) {
    step.require(sizes.size() <= 1, "img_scale", "must be one size with a ratio_range");
    step.require(step.has("ratio_range"), "img_scale", "this option or ratio_range is required; add one");
    return retyped(ours, "RandomResize").with_list("scale", sizes);
  }
  if (sizes.size() == 1 || picks) return retyped(ours, "RandomChoiceResize").with_list("scales", sizes);
  List long_side_first;
  for (const Config& size : sizes) {
    auto sides = size.as<std::vector<int>>();
    std::ranges::sort(sides, std::greater());
    long_side_first.emplace_back(List(sides.begin(), sides.end()));
  }
  return retyped(ours, "RandomResize").with_default("scale", long_side_first);
}

Steps translate_seg_step(const Config& step, const RecipeSpec& spec);

/// At one scale and without flips, it only gives its steps their size.
Steps translate_multi_scale(const Config& step, const RecipeSpec& spec) {
  constexpr const char* kNoTta = "test-time augmentation is not supported; keep one scale, and set flip to false";
  const auto ratios = step.get<std::vector<double>>("img_ratios", {1});
  const Value scale = step.get<Value>("img_scale", nullptr);
  const bool is_nested =
      scale.is(Value::Kind::list) && !scale.list().empty() && scale.list().front().is(Value::Kind::list);
  step.require(!step.get("flip", false), "flip", kNoTta);
  step.require(ratios.size() == 1, "img_ratios", kNoTta);
  step.require(!is_nested || scale.list().size() == 1, "img_scale", kNoTta);
  if (step.get<Value>("flip_direction", "horizontal") != Value("horizontal"))
    step.locate("flip_direction").warn("has no effect, here or upstream, without flip");
  const Steps steps = translate_steps(step.get<Steps>("transforms"), *spec.registries, [&](const Config& inner) {
    const std::string type = type_named_in(inner);
    if (type == "RandomFlip") inner.value();
    if (type != "Resize") return type == "RandomFlip" ? Steps() : translate_seg_step(inner, spec);
    for (const char* key : {"img_scale", "ratio_range"})
      ignore_option(inner, key, "has no effect, here or upstream, within MultiScaleFlipAug");
    const Config sized =
        inner.without("img_scale").without("ratio_range").with_default("ratio_range", List{ratios[0], ratios[0]});
    return Steps{translate_older_resize(scale.is_null() ? sized : sized.with("img_scale", step.unread("img_scale")))};
  });
  step.without("transforms").reject_unread("MultiScaleFlipAug");
  return steps;
}

Steps translate_seg_step(const Config& step, const RecipeSpec& spec) {
  const auto type = step.get<std::string>("type");
  if (is_the_users(step, spec.registries->transforms)) return {step};
  if (type == "PackSegInputs" || type == "DefaultFormatBundle") return {retyped(step, "PackInputs")};
  if (type == "LoadImageFromFile" && step.get("ignore_empty", false))
    step.locate("ignore_empty").fail("is not supported for images with masks; remove it, and the broken files");
  if (type == "RandomCrop") return {renamed(step, "crop_size", "size")};
  if (type == "LoadAnnotations" && spec.dialect != "mmengine") return {step.with_default("reduce_zero_label", false)};
  if (spec.dialect == "mmengine") return translate_mmengine_step(step, *spec.registries);
  if (type == "Resize") return {translate_older_resize(step)};
  if (type == "RandomFlip") return {renamed(renamed(step, "flip_ratio", "prob"), "prob", "flip_prob")};
  if (type == "MultiScaleFlipAug") return translate_multi_scale(step, spec);
  if (type != "Collect") return {step};
  // A sample has nothing but what the model and the metric need.
  for (const std::string& key : step.get<std::vector<std::string>>("keys"))
    step.require(key == "img" || key == "gt_semantic_seg", "keys", "must be img and gt_semantic_seg");
  step.reject_unread(type);
  return {};
}

Config translate_older_dataset(const Config& dataset) {
  const auto [rest, moved] = split_off(dataset, {"img_dir", "ann_dir", "palette"});
  Config ours =
      renamed(type_named_in(rest) == "CustomDataset" ? retyped(rest, "BaseSegDataset") : rest, "split", "ann_file");
  Config folders = Config().with("img_path", moved.get<Config>("img_dir"));
  if (moved.has("ann_dir")) folders = folders.with("seg_map_path", moved.get<Config>("ann_dir"));
  if (moved.has("palette")) ours = ours.with("metainfo", Config().with("palette", moved.get<Config>("palette")));
  return ours.with("data_prefix", folders);
}

}  // namespace

Config translate_segmentor(const Config& model, const std::string& dialect) {
  Config ours = model.with("backbone", translate_seg_backbone(model.get<Config>("backbone"), model));
  if (!model.section("train_cfg").keys().empty())
    ours = ignore_option(ours, "train_cfg", "has no effect, here or upstream, on these heads");
  if (dialect == "mmengine") return ours;
  for (const char* key : {"decode_head", "auxiliary_head"}) {
    std::vector<Config> heads;
    for (const Config& head : model.get<std::vector<Config>>(key, {})) heads.push_back(translate_older_head(head));
    if (!heads.empty())
      ours = model.peek().get(key).is(Value::Kind::list) ? ours.with_list(key, heads) : ours.with(key, heads.front());
  }
  return ours;
}

void compare_zero_labels(const RecipeSpec& spec) {
  for (const EvalSpec& evaluation : spec.evaluations) {
    if (!spec.train_data || !evaluation.data) continue;
    const Config trained = innermost_dataset(spec.train_data->dataset, *spec.registries);
    const Config scored = innermost_dataset(evaluation.data->dataset, *spec.registries);
    const auto reduces = [](const Config& dataset) {
      return contains(to_json(dataset.peek()), R"("reduce_zero_label": true)");
    };
    if (type_named_in(trained) == "BaseSegDataset" && type_named_in(scored) == "BaseSegDataset" &&
        reduces(trained) != reduces(scored))
      scored.locate("reduce_zero_label")
          .warn("is not as in training, so the scores are of other classes; set it in both");
  }
}

Config translate_seg_dataset(const Config& dataset, const RecipeSpec& spec) {
  Config ours = dataset.has("img_dir") ? translate_older_dataset(dataset) : dataset;
  // Upstream's datasets never look at the values, so recipes tell only the head what to ignore.
  if (const Value ignored = spec.model ? spec.model->peek().get("decode_head").get("ignore_index") : Value();
      ignored.is_number())
    ours = ours.with_default("ignore_index", ignored);
  const auto translate = [&](const Config& step) { return translate_seg_step(step, spec); };
  return ours.with_list("pipeline", translate_steps(ours.get<Steps>("pipeline", {}), *spec.registries, translate));
}

}  // namespace hookline
