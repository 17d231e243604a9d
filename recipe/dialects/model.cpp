// The `model` section. The canonical spelling is MMPreTrain's.

#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

std::string type_of(const Config& part) { return part.get<std::string>("type"); }

Config translate_mmcls_backbone(const Config& backbone) {
  if (contains(type_of(backbone), "ResNe")) return backbone.with_default("use_dpr_linspace", false);
  if (!type_of(backbone).ends_with("VisionTransformer") || backbone.get("output_cls_token", true)) return backbone;
  return backbone.with_default("out_type", "featmap");
}

Config translate_image_classifier(Config model, const std::string& dialect) {
  if (const std::optional<Config> file = model.get_optional<Config>("pretrained"))
    model = with_pretrained(model, *file);
  const auto backbone = model.get<Config>("backbone");
  if (type_of(backbone) == "DeiT3" && !backbone.has("reuse_ln1"))
    backbone.locate().note("uses each layer's ln2, which MMPreTrain 1.2 skips by mistake; see reuse_ln1");
  if (dialect != "mmengine") return model.with("backbone", translate_mmcls_backbone(backbone));
  return model.with("head", model.get<Config>("head").with_default("accuracy_name", "accuracy_top-{k}"));
}

// EasyCV's Classification.

/// Its stage 0 is the stem, and its head takes the first of the outputs unless it asks for another.
Config translate_easycv_resnet(Config backbone, const Config& head) {
  const auto stages = backbone.get<std::vector<int>>("out_indices", {0, 1, 2, 3, 4});
  const auto wanted = head.get<std::vector<size_t>>("input_feature_index", {0});
  backbone = backbone.without("out_indices");
  if (backbone.get("num_classes", 0) <= 0) {
    head.require(!wanted.empty() && wanted[0] < stages.size() && stages[wanted[0]] >= 1, "input_feature_index",
                 "must choose one of the backbone's out_indices from 1 on; the last stage is [4]");
    backbone = backbone.with_default("out_indices", stages[wanted[0]] - 1);
  }
  return renamed(renamed(backbone, "base_width", "width_per_group"), "original_inplanes", "base_channels")
      .with_default("groups", 1)
      .with_default("zero_init_residual", false);
}

Config translate_easycv_vit(const Config& backbone) {
  const int64_t width = backbone.get<int64_t>("embed_dim", 768);
  const int64_t depth = backbone.get<int64_t>("depth", 12);
  const int64_t hydra_layers = backbone.get_optional<int64_t>("hydra_attention_layers").value_or(depth);
  const Dict arch{
      {"embed_dims", width},
      {"num_layers", depth},
      {"num_heads", backbone.get("num_heads", 12)},
      {"feedforward_channels", static_cast<int64_t>(static_cast<double>(width) * backbone.get("mlp_ratio", 4.0))}};
  const bool pools = backbone.get("global_pool", false);
  return renamed(renamed(backbone, "in_chans", "in_channels"), "init_scale", "layer_scale_init_value")
      .with("hydra_attention_layers", Config::from(backbone.get("hydra_attention", false) ? hydra_layers : 0))
      .with_default("arch", arch)
      .with_default("num_classes", 1000)
      .with_default("qkv_bias", false)
      .with_default("use_layer_scale", false)
      .with_default("layer_scale_init_value", 1e-4)
      .with_default("pos_embed_has_cls", false)
      .with_default("final_norm", !pools)
      .with_default("out_type", pools ? "avg_featmap" : "cls_token");
}

/// What `pretrained: true` means.
Config with_usual_weights(const Config& backbone, const Config& model) {
  const std::string type = type_of(backbone);
  const int depth = type.starts_with("ResNe") ? backbone.get<int>("depth") : 0;
  std::string path;
  if (type == "ResNet" && depth >= 18)
    path = concat("pretrained_models/easycv/resnet/torchvision/resnet", depth, ".pth");
  if (type == "MobileNetV2") path = "pretrained_models/easycv/mobilenetv2/mobilenet_v2.pth";
  if (type == "ResNeXt") {
    path = concat("EasyCV/modelzoo/classification/resnext/resnext", depth, '-', backbone.get("groups", 1), 'x',
                  backbone.get("base_width", 4), "d/epoch_100.pth");
  }
  model.require(!path.empty(), "pretrained", "no weights are known for this backbone; name a file, or set it to false");
  return backbone.with_default(
      "init_cfg", Dict{{"type", "Pretrained"},
                       {"checkpoint", "https://pai-vision-data-hz.oss-cn-zhangjiakou.aliyuncs.com/" + path},
                       {"prefix", type == "ResNeXt" ? "backbone" : ""}});
}

Config translate_easycv_backbone(const Config& model) {
  auto backbone = model.get<Config>("backbone");
  const std::string type = type_of(backbone);
  const Value pretrained = model.get<Value>("pretrained", true);
  model.require(!pretrained.is(Value::Kind::list) && !pretrained.is(Value::Kind::dict), "pretrained",
                "must be true, false or a file");
  if (pretrained.is(Value::Kind::text)) backbone = with_pretrained(backbone, model.get<Config>("pretrained"));
  if (pretrained == Value(true) && !backbone.has("init_cfg")) backbone = with_usual_weights(backbone, model);
  backbone = backbone.with_default("naming", "flat");
  if (type == "MobileNetV2") return renamed(backbone, "width_multi", "widen_factor");
  if (type == "VisionTransformer")
    return translate_easycv_vit(backbone).with_default(
        "init_cfg", Dict{{"type", "TruncNormal"}, {"layer", "Linear"}, {"std", 0.02}});
  if (type != "ResNet" && type != "ResNeXt" && !type.starts_with("ResNetV1")) return backbone;
  return translate_easycv_resnet(backbone, model.get<Config>("head"))
      .with_default("init_cfg", Dict{{"type", "Kaiming"}, {"layer", "Conv2d"}, {"mode", "fan_in"}});
}

Config translate_easycv_loss(const Config& head, const Registries& registries) {
  Config loss = head.section("loss_config").with_default("type", "CrossEntropyLossWithLabelSmooth");
  const bool is_smoothed = head.get("label_smooth", 0.0) > 0;
  const std::string type = type_of(loss);
  head.require(!is_smoothed || type == "CrossEntropyLossWithLabelSmooth", "label_smooth",
               "does not go with this loss; remove it");
  if (type == "SoftTargetCrossEntropy")
    return retyped(ignore_option(loss, "num_classes", "has no effect, here or upstream"), "CrossEntropyLoss");
  if (type == "FocalLoss" && !is_the_users(loss, registries.losses)) return loss.with_default("average_classes", true);
  if (type == "AsymmetricLoss" && !is_the_users(loss, registries.losses)) {
    return loss.with_default("gamma_pos", 1)
        .with_default("reduction", "sum")
        .with_default("disable_torch_grad_focal_loss", true);
  }
  if (type == "CrossEntropyLoss" && loss.get("use_sigmoid", false))
    return renamed(loss, "class_weight", "pos_weight").with_default("average_classes", true);
  if (type != "CrossEntropyLossWithLabelSmooth") return loss;
  const Config smoothing = (is_smoothed ? head : loss.with_default("label_smooth", 0.1)).get<Config>("label_smooth");
  loss.get_optional<double>("label_smooth");
  return retyped(loss, "LabelSmoothLoss").with("label_smooth_val", smoothing).with_default("mode", "others");
}

Config translate_easycv_head(const Config& head, const Registries& registries) {
  if (type_of(head) != "ClsHead") return head;
  ignore_option(head, "use_num_classes", "has no effect; the losses see the number of classes in the scores");
  head.require(head.get<std::vector<int>>("input_feature_index", {0}).size() == 1, "input_feature_index",
               "must be one number");
  const Config result = head.without("loss_config")
                            .with("loss", translate_easycv_loss(head, registries))
                            .with_default("cal_acc", true)
                            .with_default("accuracy_name", "acc");
  if (!head.get("with_fc", true)) return result.without("in_channels").without("num_classes");
  return retyped(result, "LinearClsHead")
      .with_default("fc_name", "fc_cls")
      .with_default("in_channels", 2048)
      .with_default("num_classes", 1000);
}

/// timm's Mixup, which pairs each image with its opposite in the batch and smooths the labels itself.
Config translate_timm_mixup(const Config& mixup) {
  mixup.choice("mode", {"batch"});
  const Config options =
      mixup.with_default("mixup_alpha", 1.0).with_default("cutmix_alpha", mixup.has("cutmix_minmax") ? 1.0 : 0.0);
  const bool mixes = options.get<double>("mixup_alpha") > 0;
  const bool cuts = options.get<double>("cutmix_alpha") > 0;
  const double chance = options.get("prob", 1.0);
  const double switch_chance = options.get("switch_prob", 0.5);
  const double cut_fraction = !cuts ? 0 : mixes ? switch_chance : 1;
  const auto augment = [&](const char* type, const char* alpha, double fraction) {
    Config entry = Config{{"type", type}, {"prob", chance * fraction}}.with("alpha", options.get<Config>(alpha));
    for (const char* key : {"num_classes", "cutmix_minmax", "correct_lam"}) {
      const std::optional<Config> option = options.get_optional<Config>(key);
      if (option) entry = entry.with(key, *option);
    }
    return entry;
  };
  std::vector<Config> augments;
  if (mixes) augments.push_back(augment("Mixup", "mixup_alpha", 1 - cut_fraction));
  if (cuts) augments.push_back(augment("CutMix", "cutmix_alpha", cut_fraction));
  const Config result = Config{{"pairing", "reverse"}, {"label_smoothing", options.get("label_smoothing", 0.1)}};
  mixup.reject_unread("mixup_cfg");
  return result.with_list("augments", augments);
}

Config translate_classification(const Config& model, const Registries& registries) {
  model.require(!model.get("with_sobel", false), "with_sobel", "is not supported; set it to false");
  const auto steps = model.get<std::vector<std::string>>("train_preprocess", {});
  model.require(steps.empty() || steps == std::vector<std::string>{"mixUp"}, "train_preprocess",
                "only mixUp is supported; put the others in the pipeline, as MMRandomErasing and so on");
  Config result = retyped(model, "ImageClassifier").with_default("part_suffix", "_0");
  if (steps.empty())
    result = ignore_option(result, "mixup_cfg", "has no effect, here or upstream, without mixUp in train_preprocess");
  if (result.has("mixup_cfg")) result = result.with("train_cfg", translate_timm_mixup(model.section("mixup_cfg")));
  return result.with("backbone", translate_easycv_backbone(model))
      .with("head", translate_easycv_head(model.get<Config>("head"), registries));
}

}  // namespace

Config translate_model(const Config& config, const std::string& dialect, const Registries& registries) {
  auto model = config.get<Config>("model");
  const std::string type = type_of(model);
  if (model.has("data_preprocessor")) {
    if (config.peek().get("data_preprocessor") != model.peek().get("data_preprocessor"))
      ignore_option(config, "data_preprocessor", "has no effect, here or upstream, as the model has its own");
  } else if (!config.section("data_preprocessor").keys().empty()) {
    model = model.with("data_preprocessor", config.unread("data_preprocessor"));
  } else if (dialect == "mmengine" && type == "ImageClassifier") {
    model = model.with_default("data_preprocessor", Dict{});
  }
  // MMSegmentation 0.x still takes it from the top.
  if (type == "EncoderDecoder" && dialect != "mmengine" && config.has("test_cfg") && !model.has("test_cfg"))
    model = model.with("test_cfg", config.get<Config>("test_cfg"));
  if (type == "Classification") return translate_classification(model, registries);
  return type == "ImageClassifier" ? translate_image_classifier(model, dialect) : model;
}

}  // namespace hookline
