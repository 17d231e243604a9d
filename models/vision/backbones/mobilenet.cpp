#include <array>

#include <ATen/TensorOperators.h>

#include <hookline/models/builtins.h>
#include <hookline/models/vision/backbones/staged_backbone.h>

namespace hookline {
namespace {

/// Sandler et al., 2018. With `naming` "flat" its parameters are called as torchvision calls them.
class MobileNetV2 final : public StagedBackbone {
 public:
  struct Options : StagedBackbone::Options {
    explicit Options(const Config& config)
        : StagedBackbone::Options(
              config, List{kaiming_convolutions(), Dict{{"type", "Normal"}, {"layer", "Linear"}, {"std", 0.01}}}),
          width(config.get("widen_factor", 1.0)),
          strides(read_steps(config, "strides", {1, 2, 2, 2, 1, 2, 1}, kStages.size())),
          dilations(read_steps(config, "dilations", {1, 1, 1, 1, 1, 1, 1}, kStages.size())),
          has_last_conv(config.get("with_last_conv", true)),
          out_indices(config, std::ssize(kStages) + (has_last_conv ? 1 : 0)),
          has_flat_names(config.choice("naming", {"nested", "flat"}) == "flat"),
          norm(read_image_norm(config)),
          activation(read_activation(config.section("act_cfg"), "ReLU6")) {
      has_in_channels = false;
      config.require(width > 0 && width <= 100, "widen_factor", "must be above 0 and at most 100");
      config.require(frozen_stages <= std::ssize(kStages), "frozen_stages", "must be at most 7");
      config.require(has_last_conv || classes == 0, "with_last_conv", "must be true in a backbone with num_classes");
    }

    double width;
    std::vector<int64_t> strides;
    /// Of each stage's first block.
    std::vector<int64_t> dilations;
    /// MMSegmentation's has none.
    bool has_last_conv;
    OutIndices out_indices;
    bool has_flat_names;
    Norm norm;
    Layer activation;
  };

  explicit MobileNetV2(const Options& options) : StagedBackbone(options, 3), options_(options) {
    const bool is_flat = options.has_flat_names;
    Module& top = is_flat ? add_group(*this, "features") : *this;
    const auto next_in = [](const Module& owner) { return std::to_string(owner.children().size()); };
    int64_t inputs = round_channels(32 * options.width);
    append(add_unit(top, is_flat ? "0" : "conv1", {3, inputs, 3, 2}));
    if (options.frozen_stages >= 0 && options.has_last_conv) freeze(*top.children().back());
    // MMSegmentation's goes on updating the stem's statistics.
    for (at::Tensor& parameter : parameters())
      parameter.set_requires_grad(parameter.requires_grad() && options.frozen_stages < 0);
    for (int index = 0; const Stage& stage : kStages) {
      Module& owner = is_flat ? top : add_group(*this, concat("layer", index + 1));
      const int64_t outputs = round_channels(stage.channels * options.width);
      for (int i = 0; i < stage.blocks; ++i) {
        Module& block = add_group(owner, next_in(owner));
        const Layer layer = add_block(block,
                                      {std::exchange(inputs, outputs), outputs, 3, i == 0 ? options.strides[index] : 1,
                                       i == 0 ? options.dilations[index] : 1},
                                      stage.expansion);
        if (index <= options.out_indices.last() || options.classes > 0) append(layer);
        if (index < options.frozen_stages) freeze(block);
      }
      end_stage(index++, options.out_indices);
    }
    if (!options.has_last_conv) return;
    const double wanted = 1280 * std::max(options.width, 1.0);
    const int64_t features = is_flat ? round_channels(wanted) : static_cast<int64_t>(wanted);
    const Layer last = add_unit(top, is_flat ? next_in(top) : "conv2", {inputs, features});
    if (options.out_indices.last() == kStages.size() || options.classes > 0) append(last);
    if (options.classes == 0) return;
    Module& classifier = add_group(*this, "classifier");
    append(
        chain({average_positions, dropout(classifier, 0.2), add_linear(classifier, "1", features, options.classes)}));
  }

  bool prefers_channels_last() const override { return true; }

 private:
  struct Stage {
    int expansion;
    int channels;
    int blocks;
  };

  static constexpr std::array<Stage, 7> kStages{
      {{1, 16, 1}, {6, 24, 2}, {6, 32, 3}, {6, 64, 4}, {6, 96, 3}, {6, 160, 3}, {6, 320, 1}}};

  /// A convolution and a norm, numbered from `first` on in `owner` itself.
  Layer add_numbered(Module& owner, int first, const ConvShape& shape) const {
    return chain({add_conv(owner, std::to_string(first), shape),
                  options_.norm.add_to(owner, std::to_string(first + 1), shape.outputs)});
  }

  /// Those and the activation, in a child.
  Layer add_unit(Module& owner, const std::string& name, const ConvShape& shape) const {
    if (!options_.has_flat_names) return add_conv_module(owner, name, shape, &options_.norm, options_.activation);
    return chain({add_numbered(add_group(owner, name), 0, shape), options_.activation});
  }

  /// An inverted residual: widen, filter each channel alone, and narrow again without an activation.
  Layer add_block(Module& block, const ConvShape& shape, int expansion) const {
    Module& owner = add_group(block, "conv");
    const int64_t width = shape.inputs * expansion;
    const int first = expansion > 1 ? 1 : 0;
    const ConvShape narrowing{width, shape.outputs};
    const Layer branch =
        chain({expansion > 1 ? add_unit(owner, "0", {shape.inputs, width}) : nullptr,
               add_unit(owner, std::to_string(first), {width, width, 3, shape.stride, shape.dilation, width}),
               options_.has_flat_names
                   ? add_numbered(owner, first + 1, narrowing)
                   : add_conv_module(owner, std::to_string(first + 1), narrowing, &options_.norm, nullptr)});
    return as_block(
        block, shape.stride == 1 && shape.inputs == shape.outputs ? with_shortcut(branch, chain({}), nullptr) : branch,
        options_.with_cp);
  }

  Options options_;
};

}  // namespace

void add_mobilenet(Registry<Backbone>& registry) { registry.add<MobileNetV2>("MobileNetV2"); }

}  // namespace hookline
