#include <hookline/models/vision/backbones/vit_options.h>

#include <algorithm>

namespace hookline {
namespace {

struct VitSize {
  int64_t width;
  int64_t layers;
  int64_t heads;
  int64_t hidden;
};

VitSize read_arch(const Config& config, VitKind kind) {
  if (config.peek().get("arch").is(Value::Kind::dict)) {
    const Config arch = config.section("arch");
    const VitSize size{read_count(arch, "embed_dims"), read_count(arch, "num_layers"), read_count(arch, "num_heads"),
                       read_count(arch, "feedforward_channels")};
    arch.require(size.width % size.heads == 0, "num_heads", "must divide embed_dims");
    arch.require(size.layers <= 1000, "num_layers", "must be at most 1000");
    return size;
  }
  const VitSize small{384, 12, 6, 1536};
  const VitSize base{768, 12, 12, 3072};
  OrderedMap<VitSize> sizes;
  const auto name = [&](const std::string& prefix, const char* word, const VitSize& size) {
    sizes.set(prefix + word, size);
    sizes.set(prefix + word[0], size);
  };
  name("", "base", base);
  name("", "small", kind == VitKind::deit3 ? small : VitSize{768, 8, 8, 2304});
  name("", "large", {1024, 24, 16, 4096});
  name("", "huge", {1280, 32, 16, 5120});
  if (kind == VitKind::deit3) name("", "medium", {512, 12, 8, 2048});
  name("deit-", "tiny", {192, 12, 3, 768});
  name("deit-", "small", small);
  name("deit-", "base", base);
  name("dinov2-", "small", small);
  name("dinov2-", "giant", {1536, 40, 24, 6144});
  name("eva-", "giant", {1408, 40, 16, 6144});
  const std::string wanted = to_lower(config.get<std::string>("arch", "base"));
  config.require(sizes.contains(wanted), "arch", suggest(wanted, sizes.keys()));
  return sizes.at(wanted);
}

Grid read_grid(const Config& config, const char* key, int64_t fallback) {
  const auto sides = config.get<std::vector<int64_t>>(key, {fallback});
  config.require(
      !sides.empty() && sides.size() <= 2 && std::ranges::min(sides) >= 1 && std::ranges::max(sides) <= 16384, key,
      "must be a side or [height, width], of 1 to 16384");
  return {sides.front(), sides.back()};
}

std::vector<TransformerBlock> read_blocks(const Config& config, VitKind kind, bool has_flat_names) {
  const VitSize size = read_arch(config, kind);
  const bool scales = config.get("use_layer_scale", kind == VitKind::deit3 || config.has("layer_scale_init_value"));
  const double layer_scale = read_number(config, "layer_scale_init_value", 1e-5);
  const Config per_layer = config.section("layer_cfgs");
  const Config norm = config.section("norm_cfg");
  TransformerBlock block{
      .width = size.width,
      .heads = size.heads,
      .hidden = size.hidden,
      .norm = Norm(norm, {"LN"}, config.has("norm_cfg") ? 1e-5 : 1e-6),
      .activation = read_activation(per_layer.section("act_cfg"), "GELU"),
      .has_qkv_bias = config.get("qkv_bias", true),
      .drop_rate = read_rate(config, "drop_rate"),
      .attention_drop_rate = read_rate(config.has("attn_drop_rate") ? config : per_layer, "attn_drop_rate"),
      .layer_scale = scales ? layer_scale : 0,
      .has_flat_names = has_flat_names,
      .reuses_first_norm = kind == VitKind::deit3 && config.get("reuse_ln1", false)};
  const double deepest_rate = read_rate(config, "drop_path_rate");
  const bool ramps = config.get("use_dpr_linspace", true);
  const int64_t hydra_layers = config.get<int64_t>("hydra_attention_layers", 0);
  config.require(hydra_layers >= 0 && hydra_layers <= size.layers, "hydra_attention_layers",
                 concat("must be from 0 to the depth, ", size.layers));
  std::vector<TransformerBlock> blocks;
  for (int64_t i = 0; i < size.layers; ++i) {
    const double way = static_cast<double>(i) / static_cast<double>(std::max<int64_t>(size.layers - 1, 1));
    block.drop_path_rate = deepest_rate * (ramps ? way : 1);
    block.is_hydra = i >= size.layers - hydra_layers;
    blocks.push_back(block);
  }
  return blocks;
}

}  // namespace

VitOptions::VitOptions(const Config& config, VitKind kind)
    : StagedBackbone::Options(config, {}),
      kind(kind),
      channels(read_count(config, "in_channels", 3)),
      patch(read_grid(config, "patch_size", 16)),
      stride(config.section("patch_cfg").get_optional<Config>("stride")
                 ? read_grid(config.section("patch_cfg"), "stride", 16)
                 : patch),
      has_class_token(config.get("with_cls_token", true)),
      has_pre_norm(config.get("pre_norm", false)),
      has_final_norm(config.get("final_norm", true)),
      has_flat_names(config.choice("naming", {"nested", "flat"}) == "flat"),
      out_type(config.choice("out_type", {"cls_token", "avg_featmap", "featmap", "raw"})),
      is_bicubic(config.choice("interpolate_mode", {"bicubic", "bilinear"}) == "bicubic") {
  blocks = read_blocks(config, kind, has_flat_names);
  out_indices = OutIndices(config, static_cast<int>(blocks.size()));
  places_extra_tokens = config.get("pos_embed_has_cls", kind != VitKind::deit3);
  grid = count_patches(read_grid(config, "img_size", 224), stride);
  config.require(classes == 0 || out_type != "featmap", "out_type",
                 "must be cls_token or avg_featmap in a backbone with num_classes");
  config.require(has_class_token || (out_type != "cls_token" && kind != VitKind::distilled), "with_cls_token",
                 "must be true, unless out_type is another than cls_token");
  config.require(frozen_stages <= std::ssize(blocks), "frozen_stages", concat("must be at most ", blocks.size()));
  config.require(!norm_eval, "norm_eval", "would do nothing, as a ViT has no BatchNorm; remove it");
}

}  // namespace hookline
