// ResNet (He et al., 2016) and its relatives, which differ only in their options' defaults.

#include <algorithm>
#include <array>
#include <numeric>

#include <ATen/ATen.h>

#include <hookline/models/builtins.h>
#include <hookline/models/vision/backbones/staged_backbone.h>

namespace hookline {
namespace {

using Module = torch::nn::Module;
using Numbers = std::vector<int64_t>;

Numbers blocks_at_depth(const Config& config) {
  const OrderedMap<Numbers> depths{{"10", {1, 1, 1, 1}}, {"18", {2, 2, 2, 2}},   {"34", {3, 4, 6, 3}},
                                   {"50", {3, 4, 6, 3}}, {"101", {3, 4, 23, 3}}, {"152", {3, 8, 36, 3}}};
  const Numbers* blocks = depths.find(std::to_string(config.get<int>("depth")));
  config.require(blocks != nullptr, "depth", "must be one of " + join(depths.keys()));
  return blocks != nullptr ? *blocks : depths.at("18");
}

struct ResNetOptions : StagedBackbone::Options {
  explicit ResNetOptions(const Config& config)
      : StagedBackbone::Options(config, kaiming_convolutions()),
        blocks(blocks_at_depth(config)),
        has_bottlenecks(config.get<int>("depth") >= 50),
        channels(read_count(config, "in_channels", 3)),
        stem_channels(read_count(config, "stem_channels", 64)),
        base_channels(read_count(config, "base_channels", 64)),
        expansion(read_count(config.with_default("expansion", has_bottlenecks ? 4 : 1), "expansion")),
        groups(read_count(config, "groups", 1)),
        width_per_group(read_count(config, "width_per_group", 4)),
        se_ratio(config.get_optional<Config>("se_ratio") ? read_count(config, "se_ratio") : 0),
        stages(static_cast<int>(read_count(config, "num_stages", 4, 4))),
        out_indices(config, stages),
        strides(read_steps(config, "strides", {1, 2, 2, 2}, stages)),
        dilations(read_steps(config, "dilations", {1, 1, 1, 1}, stages)),
        multi_grid(config.get<Numbers>("multi_grid", {})),
        contracts_dilation(config.get("contract_dilation", false)),
        strides_early(config.choice("style", {"pytorch", "caffe"}) == "caffe"),
        has_deep_stem(config.get("deep_stem", false)),
        has_small_stem(config.get("small_stem", false)),
        averages_down(config.get("avg_down", false)),
        zeroes_residuals(config.get("zero_init_residual", true)),
        drop_path_rate(read_rate(config, "drop_path_rate")),
        ramps_drop_path(config.get("use_dpr_linspace", true)),
        has_flat_names(config.choice("naming", {"nested", "flat"}) == "flat"),
        norm(read_image_norm(config)) {
    config.require(!has_deep_stem || stem_channels >= 2, "stem_channels", "must be at least 2 with deep_stem");
    if (!multi_grid.empty()) {
      config.require(std::ssize(multi_grid) >= blocks[stages - 1], "multi_grid",
                     concat("must have a dilation for each of the last stage's ", blocks[stages - 1], " blocks"));
      read_steps(config, "multi_grid", {}, 1);
    }
    config.require(frozen_stages <= stages, "frozen_stages", concat("must be at most ", stages));
    config.require(has_bottlenecks || (groups == 1 && se_ratio == 0), "depth", "must be 50 or more for ResNeXt and SE");
    config.require(!has_deep_stem || !has_small_stem, "deep_stem", "does not go with the stem for CIFAR; remove it");
  }

  int64_t dilation_of(int stage, int block) const {
    if (!multi_grid.empty() && stage == stages - 1) return multi_grid[block];
    return block == 0 && contracts_dilation ? std::max<int64_t>(dilations[stage] / 2, 1) : dilations[stage];
  }

  Numbers blocks;
  bool has_bottlenecks;
  int64_t channels;
  int64_t stem_channels;
  int64_t base_channels;
  int64_t expansion;
  int64_t groups;
  int64_t width_per_group;
  int64_t se_ratio;
  int stages;
  OutIndices out_indices;
  Numbers strides;
  Numbers dilations;
  /// The dilations of the last stage's blocks.
  Numbers multi_grid;
  /// Whether a stage's first block has half its dilation.
  bool contracts_dilation;
  /// In a bottleneck's first convolution, as in the paper, and not in its second.
  bool strides_early;
  bool has_deep_stem;
  bool has_small_stem;
  bool averages_down;
  bool zeroes_residuals;
  double drop_path_rate;
  bool ramps_drop_path;
  bool has_flat_names;
  Norm norm;
};

/// Squeeze-and-excitation (Hu et al., 2018).
Layer add_channel_gate(Module& block, int64_t channels, int64_t ratio) {
  Module& owner = add_group(block, "se_layer");
  const int64_t squeezed = channels / ratio;
  const int64_t width = round_channels(static_cast<double>(squeezed));
  const Layer gate = chain({add_conv_module(owner, "conv1", {channels, width, 1, 1, 1, 1, true}, nullptr, relu_layer()),
                            add_conv_module(owner, "conv2", {width, channels, 1, 1, 1, 1, true}, nullptr, nullptr)});
  return [gate](const at::Tensor& x) { return x * gate(at::adaptive_avg_pool2d(x, {1, 1})).sigmoid(); };
}

class ResNet final : public StagedBackbone {
 public:
  explicit ResNet(const ResNetOptions& options) : StagedBackbone(options, options.channels), options_(options) {
    append(add_stem());
    if (options.frozen_stages >= 0) freeze_so_far();
    const auto last_block = static_cast<double>(std::reduce(options.blocks.begin(), options.blocks.end()) - 1);
    int64_t inputs = options.stem_channels;
    for (int stage = 0, done = 0; stage < options.stages; ++stage) {
      Module& owner = add_group(*this, concat("layer", stage + 1));
      const int64_t outputs = options.base_channels * options.expansion << stage;
      for (int i = 0; i < options.blocks[stage]; ++i, ++done) {
        const ConvShape shape{std::exchange(inputs, outputs), outputs, 3, i == 0 ? options.strides[stage] : 1,
                              options.dilation_of(stage, i)};
        const double rate = options.drop_path_rate * (options.ramps_drop_path ? done / last_block : 1);
        const Layer block = add_block(add_group(owner, std::to_string(i)), shape, rate);
        if (stage <= options.out_indices.last() || options.classes > 0) append(block);
      }
      end_stage(stage, options.out_indices);
      if (stage < options.frozen_stages) freeze(owner);
    }
    if (options.classes > 0) append(chain({average_positions, add_linear(*this, "fc", inputs, options.classes)}));
  }

  /// Each block then starts as the identity (Goyal et al., 2017).
  void init_weights() override {
    StagedBackbone::init_weights();
    if (!options_.zeroes_residuals || !initializer().pretrained("").empty()) return;
    for (const at::Tensor& scale : last_scales_) scale.detach().zero_();
  }

  bool prefers_channels_last() const override { return true; }

  /// SparK's grouping: the outer stages are one layer each, and the inner ones a layer for every few blocks.
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    const Numbers& blocks = options_.blocks;
    const std::array<int64_t, 4> together{blocks[0], blocks[1] == 8 ? 4 : 2, blocks[1] == 8 ? 4 : 3, blocks[3]};
    std::array<int, 5> first{1};
    for (size_t i = 0; i < 4; ++i)
      first[i + 1] = first[i] + static_cast<int>((blocks[i] + together[i] - 1) / together[i]);
    const int count = first.back() + 1;
    if (!parameter.starts_with("backbone.") || parameter.starts_with("backbone.fc"))
      return LayerDepth{count - 1, count};
    if (!parameter.starts_with("backbone.layer")) return LayerDepth{0, count};
    const std::vector<std::string> names = split(parameter, '.');
    const int stage = names[1].back() - '1';
    return LayerDepth{first[stage] + static_cast<int>(std::stoi(names[2]) / together[stage]), count};
  }

 private:
  Layer add_stem() {
    const Norm& norm = options_.norm;
    const int64_t width = options_.stem_channels;
    const Layer pool = [](const at::Tensor& x) { return at::max_pool2d(x, 3, 2, 1); };
    if (!options_.has_deep_stem) {
      const bool is_small = options_.has_small_stem;
      return chain({add_conv(*this, "conv1", {options_.channels, width, is_small ? 3 : 7, is_small ? 1 : 2}),
                    norm.add_to(*this, norm.name("1"), width), relu_layer(), is_small ? nullptr : pool});
    }
    Module& stem = add_group(*this, "stem");
    std::vector<Layer> layers;
    for (int i = 0; const ConvShape& shape :
                    {ConvShape{options_.channels, width / 2, 3, 2}, {width / 2, width / 2, 3}, {width / 2, width, 3}}) {
      layers.push_back(options_.has_flat_names
                           ? chain({add_conv(stem, std::to_string(3 * i), shape),
                                    norm.add_to(stem, std::to_string(3 * i + 1), shape.outputs), relu_layer()})
                           : add_conv_module(stem, std::to_string(i), shape, &norm, relu_layer()));
      ++i;
    }
    return chain({chain(layers), pool});
  }

  std::vector<ConvShape> convolutions_of(const ConvShape& block) const {
    int64_t width = block.outputs / options_.expansion;
    if (!options_.has_bottlenecks)
      return {{block.inputs, width, 3, block.stride, block.dilation}, {width, block.outputs, 3}};
    if (options_.groups > 1) width = options_.groups * options_.width_per_group * (width / options_.base_channels);
    return {{block.inputs, width, 1, options_.strides_early ? block.stride : 1},
            {width, width, 3, options_.strides_early ? 1 : block.stride, block.dilation, options_.groups},
            {width, block.outputs}};
  }

  Layer add_shortcut(Module& block, const ConvShape& shape) const {
    if (shape.stride == 1 && shape.inputs == shape.outputs) return chain({});
    Module& owner = add_group(block, "downsample");
    const bool averages = options_.averages_down && shape.stride > 1;
    const Layer average = [stride = shape.stride](const at::Tensor& x) {
      return at::avg_pool2d(x, stride, stride, 0, /*ceil_mode=*/true, /*count_include_pad=*/false);
    };
    // The pooling takes a number in upstream's Sequential.
    const int first = averages || (options_.averages_down && options_.has_flat_names) ? 1 : 0;
    return chain({averages ? average : nullptr,
                  add_conv(owner, std::to_string(first), {shape.inputs, shape.outputs, 1, averages ? 1 : shape.stride}),
                  options_.norm.add_to(owner, std::to_string(first + 1), shape.outputs)});
  }

  Layer add_block(Module& owner, const ConvShape& shape, double drop_rate) {
    std::vector<Layer> branch;
    for (int number = 1; const ConvShape& conv : convolutions_of(shape)) {
      const std::string suffix = std::to_string(number);
      if (number++ > 1) branch.emplace_back(relu_layer());
      branch.push_back(add_conv(owner, "conv" + suffix, conv));
      branch.push_back(options_.norm.add_to(owner, options_.norm.name(suffix), conv.outputs));
    }
    if (options_.norm.is_affine) last_scales_.push_back(owner.children().back()->parameters().front());
    const Layer shortcut = add_shortcut(owner, shape);
    if (options_.se_ratio > 0) branch.push_back(add_channel_gate(owner, shape.outputs, options_.se_ratio));
    branch.push_back(drop_path(owner, drop_rate));
    return as_block(owner, with_shortcut(chain(branch), shortcut, relu_layer()), options_.with_cp);
  }

  ResNetOptions options_;
  std::vector<at::Tensor> last_scales_;
};

}  // namespace

void add_resnet(Registry<Backbone>& registry) {
  const OrderedMap<Dict> family{{"ResNet", {}},
                                {"ResNet_CIFAR", {{"small_stem", true}}},
                                {"ResNetV1c", {{"deep_stem", true}}},
                                {"ResNetV1d", {{"deep_stem", true}, {"avg_down", true}}},
                                {"ResNeXt", {{"groups", 32}}},
                                {"SEResNet", {{"se_ratio", 16}}},
                                {"SEResNeXt", {{"groups", 32}, {"se_ratio", 16}}}};
  for (const auto& [name, defaults] : family) {
    registry.add(name, [usual = defaults](Config config, const Registries& /*all*/) -> Builder<Backbone> {
      for (const auto& [key, value] : usual) config = config.with_default(key, value);
      return [options = ResNetOptions(config)] { return std::make_shared<ResNet>(options); };
    });
  }
}

}  // namespace hookline
