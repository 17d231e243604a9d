// The Vision Transformer (Dosovitskiy et al., 2021), and DeiT's two forms of it (Touvron et al., 2021 and 2022).

#include <cmath>
#include <regex>
#include <set>

#include <torch/nn/init.h>
#include <torch/nn/modules/conv.h>

#include <hookline/core/log.h>
#include <hookline/core/weight_adapter.h>
#include <hookline/models/builtins.h>
#include <hookline/models/vision/backbones/vit_options.h>

namespace hookline {
namespace {

/// Undefined unless the entry is a tensor of so many dimensions, with elements.
at::Tensor tensor_in(const Dict& state_dict, const std::string& name, int64_t dimensions) {
  const Value* saved = state_dict.find(name);
  if (saved == nullptr || !saved->is(Value::Kind::tensor)) return {};
  return saved->tensor().dim() == dimensions && saved->tensor().numel() > 0 ? saved->tensor() : at::Tensor();
}

/// Each `img_size` in a config. The rows of `pos_embed` alone do not tell the shape of their grid.
std::vector<Grid> image_sizes_in(const std::string& text) {
  constexpr size_t kLongestSetting = 200;
  const std::regex setting(R"(^img_size['"]?\s*[=:]\s*[(\[]?\s*(\d{1,5})(?:\s*,\s*(\d{1,5}))?)");
  std::vector<Grid> sizes;
  for (size_t at = 0; (at = text.find("img_size", at)) != std::string::npos; ++at) {
    const std::string piece = text.substr(at, kLongestSetting);
    if (std::smatch sides; std::regex_search(piece, sides, setting))
      sizes.push_back({std::stoi(sides[1]), std::stoi(sides[sides[2].matched ? 2 : 1])});
  }
  return sizes;
}

class VisionTransformer final : public StagedBackbone, public WeightAdapter {
 public:
  explicit VisionTransformer(const VitOptions& options)
      : StagedBackbone(options, options.channels), options_(options), width_(options.blocks.front().width) {
    const bool is_flat = options.has_flat_names;
    const Norm& norm = options.blocks.front().norm;
    const bool is_frozen_whole = options.frozen_stages == std::ssize(options.blocks);
    const auto add_norm = [&](const char* name, bool is_frozen) {
      Layer layer = norm.add_to(*this, name, width_);
      if (is_frozen) freeze(*children().back());
      return layer;
    };
    const Layer after_embedding = add_embeddings();
    if (options.frozen_stages > 0) freeze_so_far();
    append([this](const at::Tensor& images) { return embed(images); });
    append(after_embedding);

    Module& stack = add_group(*this, is_flat ? "blocks" : "layers");
    std::vector<Layer> layers;
    for (const TransformerBlock& block : options.blocks) {
      Module& owner = add_group(stack, std::to_string(layers.size()));
      layers.push_back(as_block(owner, block.add_to(owner), options.with_cp));
      if (std::ssize(layers) <= options.frozen_stages) freeze(owner);
    }
    if (options.has_pre_norm) append(add_norm("pre_norm", options.frozen_stages > 0));
    if (options.has_final_norm)
      layers.back() = chain({layers.back(), add_norm(is_flat ? "norm" : "ln1", is_frozen_whole)});
    layers.resize(options.out_indices.last() + 1);
    append(chain(layers));
    append([this](const at::Tensor& tokens) { return select_output(tokens); });
    const Layer classifier = options.classes > 0 ? chain({dropout(*this, options.blocks.front().drop_rate),
                                                          add_linear(*this, "head", width_, options.classes)})
                                                 : nullptr;
    if (options.out_type == "avg_featmap") append(add_norm(is_flat ? "fc_norm" : "ln2", is_frozen_whole));
    append(classifier);
  }

  void init_weights() override {
    StagedBackbone::init_weights();
    for (const auto& item : named_parameters()) {
      const std::string& name = item.key();
      const at::Tensor values = item.value().detach();
      if (name == "pos_embed" || name == "dist_token" || (name == "cls_token" && options_.has_flat_names))
        fill_truncated_normal(values, 0.02);
      if (!contains(name, ".ffn.layers.")) continue;
      name.ends_with("weight") ? torch::nn::init::xavier_uniform_(values) : values.normal_(0, 1e-6);
    }
  }

  void adapt_weights(Dict& state_dict, const std::string& prefix) const override {
    adapt_saved_weights(state_dict, prefix, "");
  }

  /// Resizes position embeddings that were learned at another image size.
  void adapt_saved_weights(Dict& state_dict, const std::string& prefix,
                           const std::string& saved_config) const override {
    const at::Tensor rows = tensor_in(state_dict, prefix + "pos_embed", 3);
    if (!rows.defined() || rows.size(0) != 1 || rows.size(2) != width_) return;
    const at::Tensor kernel =
        tensor_in(state_dict, concat(prefix, "patch_embed.", projection_name(), ".weight"), /*dimensions=*/4);
    std::set<Grid> grids;
    for (const Grid& image : image_sizes_in(saved_config))
      grids.insert(count_patches(image, kernel.defined() && options_.stride == options_.patch
                                            ? Grid{kernel.size(2), kernel.size(3)}
                                            : options_.stride));
    std::erase_if(grids, [&](const Grid& grid) { return !is_grid_of(rows, grid); });
    const bool is_known = grids.size() == 1;
    const auto side = static_cast<int64_t>(std::sqrt(rows.size(1)));
    const Grid from = is_known ? *grids.begin() : Grid{side, side};
    if (rows.sizes() == positions_.sizes() && (!is_known || from == options_.grid)) return;
    if (!is_grid_of(rows, from)) return;
    state_dict.set(prefix + "pos_embed",
                   resized(rows.slice(1, rows.size(1) - from[0] * from[1] - placed_tokens()), from, options_.grid));
    log_line(is_known ? LogLevel::info : LogLevel::warning,
             concat("Resized ", prefix, "pos_embed from ", from[0], " x ", from[1], " to ", options_.grid[0], " x ",
                    options_.grid[1], " patches",
                    is_known ? "" : "; the file does not give its img_size, so a square was assumed"));
  }

  bool prefers_channels_last() const override { return true; }

  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    const int count = static_cast<int>(options_.blocks.size()) + 2;
    const std::vector<std::string> names = split(parameter, '.');
    if (names.front() != "backbone") return LayerDepth{count - 1, count};
    if (names[1] == "layers" || names[1] == "blocks") return LayerDepth{std::stoi(names[2]) + 1, count};
    const bool is_embedding = names[1] == "cls_token" || names[1] == "pos_embed" || names[1] == "patch_embed";
    return LayerDepth{is_embedding ? 0 : count - 1, count};
  }

  std::vector<std::string> no_weight_decay() const override { return {"pos_embed", "cls_token", "dist_token"}; }

 private:
  int64_t placed_tokens() const { return options_.places_extra_tokens ? std::ssize(extra_tokens_) : 0; }

  const char* projection_name() const { return options_.has_flat_names ? "proj" : "projection"; }

  /// A model without a class token drops the row that a file has for one.
  bool is_grid_of(const at::Tensor& rows, const Grid& grid) const {
    const int64_t extra = rows.size(1) - grid[0] * grid[1];
    return extra < rows.size(1) && (extra == placed_tokens() || (extra == 1 && !options_.has_class_token));
  }

  /// Returns the dropout that follows them.
  Layer add_embeddings() {
    const bool is_distilled = options_.kind == VitKind::distilled;
    extra_tokens_.resize((options_.has_class_token ? 1 : 0) + (is_distilled ? 1 : 0));
    if (options_.has_class_token) extra_tokens_.front() = register_parameter("cls_token", at::zeros({1, 1, width_}));
    positions_ =
        register_parameter("pos_embed", at::zeros({1, options_.grid[0] * options_.grid[1] + placed_tokens(), width_}));
    if (is_distilled) extra_tokens_.back() = register_parameter("dist_token", at::zeros({1, 1, width_}));
    Module& owner = add_group(*this, "patch_embed");
    const at::IntArrayRef patch = options_.patch;
    projection_ = owner.register_module(projection_name(),
                                        torch::nn::Conv2d(torch::nn::Conv2dOptions(options_.channels, width_, patch)
                                                              .stride(at::IntArrayRef(options_.stride))
                                                              .bias(!options_.has_pre_norm)));
    // With a classifier of its own, the dropout stands before that instead.
    return options_.classes > 0 ? nullptr : dropout(owner, options_.blocks.front().drop_rate);
  }

  at::Tensor resized(const at::Tensor& rows, const Grid& from, const Grid& to) const {
    if (from == to) return rows;
    const at::Tensor map = rows.slice(1, placed_tokens()).unflatten(1, from).permute({0, 3, 1, 2}).to(at::kFloat);
    const at::Tensor stretched =
        options_.is_bicubic ? at::upsample_bicubic2d(map, to, false) : at::upsample_bilinear2d(map, to, false);
    return at::cat({rows.slice(1, 0, placed_tokens()), stretched.flatten(2).transpose(1, 2).to(rows.scalar_type())}, 1);
  }

  at::Tensor embed(const at::Tensor& images) {
    const auto missing = [&](int axis) {
      const int64_t last_start = (images.size(2 + axis) - 1) / options_.stride[axis] * options_.stride[axis];
      return std::max<int64_t>(last_start + options_.patch[axis] - images.size(2 + axis), 0);
    };
    const at::Tensor map =
        projection_(missing(0) + missing(1) > 0 ? at::constant_pad_nd(images, {0, missing(1), 0, missing(0)}) : images);
    grid_ = {map.size(2), map.size(3)};
    const at::Tensor positions = resized(positions_, options_.grid, grid_);
    std::vector<at::Tensor> tokens = extra_tokens_;
    for (at::Tensor& token : tokens) token = token.expand({images.size(0), -1, -1});
    tokens.push_back(map.flatten(2).transpose(1, 2));
    if (options_.places_extra_tokens) return at::cat(tokens, 1) + positions;
    tokens.back() = tokens.back() + positions;
    return at::cat(tokens, 1);
  }

  at::Tensor select_output(const at::Tensor& tokens) const {
    if (options_.out_type == "raw") return tokens;
    if (options_.out_type == "cls_token")
      return extra_tokens_.size() == 1 ? tokens.select(1, 0) : tokens.slice(1, 0, 2);
    const at::Tensor patches = tokens.slice(1, std::ssize(extra_tokens_));
    return options_.out_type == "featmap" ? patches.unflatten(1, grid_).permute({0, 3, 1, 2}) : patches.mean(1);
  }

  VitOptions options_;
  int64_t width_;
  /// The class token and the distillation token.
  std::vector<at::Tensor> extra_tokens_;
  at::Tensor positions_;
  torch::nn::Conv2d projection_{nullptr};
  /// Of the batch in progress.
  Grid grid_{};
};

}  // namespace

void add_vit(Registry<Backbone>& registry) {
  const OrderedMap<VitKind> kinds{{"VisionTransformer", VitKind::plain},
                                  {"DistilledVisionTransformer", VitKind::distilled},
                                  {"DeiT3", VitKind::deit3}};
  for (const auto& [name, kind] : kinds) {
    registry.add(name, [which = kind](const Config& config, const Registries& /*all*/) -> Builder<Backbone> {
      return [options = VitOptions(config, which)] { return std::make_shared<VisionTransformer>(options); };
    });
  }
}

}  // namespace hookline
