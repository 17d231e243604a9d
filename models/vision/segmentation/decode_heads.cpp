#include <hookline/models/builtins.h>
#include <hookline/models/layers.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/segmentation/decode_head.h>

namespace hookline {
namespace {

using Maps = std::vector<at::Tensor>;

/// The base of those that are built in.
class ConvHead : public DecodeHead {
 public:
  struct Options : DecodeHead::Options {
    Options(const Config& config, const Registries& registries, bool selects_several = false)
        : DecodeHead::Options(config, registries, selects_several), style(config, /*has_norm_by_default=*/false) {}

    ConvStyle style;
  };

 protected:
  explicit ConvHead(const Options& options) : DecodeHead(options), style_(options.style) {}

  int64_t inputs() const { return options().in_channels.back(); }
  int64_t width() const { return options().channels; }

  /// To `channels` channels.
  Layer add_unit(Module& owner, const std::string& name, int64_t from, int64_t kernel, int64_t dilation = 1) const {
    return style_.add_to(owner, name, {from, width(), kernel, 1, dilation});
  }

  /// The same as a 3 x 3 filter of each channel alone, and then a 1 x 1 convolution.
  Layer add_separable_unit(Module& owner, const std::string& name, int64_t from, int64_t dilation = 1) const {
    Module& group = add_group(owner, name);
    return chain({style_.add_to(group, "depthwise_conv", {from, from, 3, 1, dilation, from}),
                  add_unit(group, "pointwise_conv", from, 1)});
  }

  /// Averages the last input over a grid of `cells` x `cells`, convolves, and resizes back.
  Layer add_pooled_unit(Module& owner, const std::string& name, int64_t cells) const {
    return [this, cells, unit = add_unit(add_group(owner, name), "1", inputs(), 1)](const at::Tensor& x) {
      return resized_as(unit(at::adaptive_avg_pool2d(x, {cells, cells})), x);
    };
  }

  /// The pyramid pooling module (Zhao et al., 2017), and its bottleneck.
  Layer add_pyramid(const std::vector<int64_t>& scales) {
    Module& owner = add_group(*this, "psp_modules");
    std::vector<Layer> branches{chain({})};
    for (const int64_t cells : scales)
      branches.push_back(add_pooled_unit(owner, std::to_string(branches.size() - 1), cells));
    return chain({side_by_side(branches), add_unit(*this, "bottleneck", inputs() + std::ssize(scales) * width(), 3)});
  }

  static Layer side_by_side(std::vector<Layer> branches) {
    return [branches = std::move(branches)](const at::Tensor& x) {
      Maps results;
      for (const Layer& branch : branches) results.push_back(branch(x));
      return at::cat(results, 1);
    };
  }

  at::Tensor resized_as(const at::Tensor& maps, const at::Tensor& other) const {
    return resize_bilinear(maps, other.sizes().slice(2), options().align_corners);
  }

  const ConvStyle& style() const { return style_; }

 private:
  ConvStyle style_;
};

/// Long et al., 2015.
class FcnHead final : public ConvHead {
 public:
  struct Options : ConvHead::Options {
    Options(const Config& config, const Registries& registries)
        : ConvHead::Options(config, registries),
          convs(config.get("num_convs", 2)),
          kernel(read_count(config, "kernel_size", 3, /*most=*/63)),
          dilation(read_count(config, "dilation", 1, /*most=*/1024)),
          joins_input(config.get("concat_input", true)) {
      config.require(convs >= 0 && convs <= 1024, "num_convs", "must be from 0 to 1024");
      config.require(convs > 0 || in_channels.front() == channels, "channels", "must be in_channels if num_convs is 0");
      config.require(kernel % 2 == 1, "kernel_size", "must be odd");
    }

    int convs;
    int64_t kernel;
    int64_t dilation;
    bool joins_input;
  };

  explicit FcnHead(const Options& options) : ConvHead(options) {
    Module& owner = add_group(*this, "convs");
    std::vector<Layer> layers;
    layers.reserve(options.convs);
    for (int i = 0; i < options.convs; ++i)
      layers.push_back(
          add_unit(owner, std::to_string(i), i == 0 ? inputs() : width(), options.kernel, options.dilation));
    body_ = chain(layers);
    if (options.joins_input)
      body_ =
          chain({side_by_side({chain({}), body_}), add_unit(*this, "conv_cat", inputs() + width(), options.kernel)});
  }

 protected:
  at::Tensor decode(const Maps& inputs, const Maps& /*stages*/) override { return body_(inputs.front()); }

 private:
  Layer body_;
};

/// PSPNet's head, or with the feature pyramid over several stages UPerNet's (Xiao et al., 2018).
template <bool kHasFeaturePyramid>
class PyramidHead final : public ConvHead {
 public:
  struct Options : ConvHead::Options {
    Options(const Config& config, const Registries& registries)
        : ConvHead::Options(config, registries, kHasFeaturePyramid),
          scales(read_steps(config, "pool_scales", {1, 2, 3, 6}, 1)) {}

    std::vector<int64_t> scales;
  };

  explicit PyramidHead(const Options& options) : ConvHead(options), pyramid_(add_pyramid(options.scales)) {
    if (!kHasFeaturePyramid) return;
    Module& laterals = add_group(*this, "lateral_convs");
    Module& smoothers = add_group(*this, "fpn_convs");
    for (size_t level = 0; level + 1 < options.in_channels.size(); ++level) {
      const std::string name = std::to_string(level);
      levels_.push_back(
          {add_unit(laterals, name, options.in_channels[level], 1), add_unit(smoothers, name, width(), 3)});
    }
    fuse_ = add_unit(*this, "fpn_bottleneck", std::ssize(options.in_channels) * width(), 3);
  }

 protected:
  at::Tensor decode(const Maps& inputs, const Maps& /*stages*/) override {
    at::Tensor from_above = pyramid_(inputs.back());
    if (!kHasFeaturePyramid) return from_above;
    Maps outputs(inputs.size(), resized_as(from_above, inputs.front()));
    for (size_t level = levels_.size(); level-- > 0;) {
      from_above = levels_[level].lateral(inputs[level]) + resized_as(from_above, inputs[level]);
      outputs[level] = resized_as(levels_[level].smooth(from_above), inputs.front());
    }
    return fuse_(at::cat(outputs, 1));
  }

 private:
  struct Level {
    Layer lateral;
    Layer smooth;
  };

  Layer pyramid_;
  std::vector<Level> levels_;
  Layer fuse_;
};

/// Atrous spatial pyramid pooling: DeepLabV3's head, or with separable convolutions and a decoder that joins the first
/// stage, DeepLabV3+'s (Chen et al., 2017 and 2018).
template <bool kIsPlus>
class AsppHead final : public ConvHead {
 public:
  struct Options : ConvHead::Options {
    Options(const Config& config, const Registries& registries)
        : ConvHead::Options(config, registries), dilations(read_steps(config, "dilations", {1, 6, 12, 18}, 1)) {
      if (!kIsPlus) return;
      first_inputs = config.get<int64_t>("c1_in_channels") == 0 ? 0 : read_count(config, "c1_in_channels");
      first_width = first_inputs == 0 ? config.get<int64_t>("c1_channels") : read_count(config, "c1_channels");
      config.require(first_inputs > 0 || first_width == 0, "c1_channels", "must be 0 if c1_in_channels is");
    }

    std::vector<int64_t> dilations;
    int64_t first_inputs = 0;
    int64_t first_width = 0;
  };

  explicit AsppHead(const Options& options) : ConvHead(options), first_inputs_(options.first_inputs) {
    std::vector branches{add_pooled_unit(*this, "image_pool", 1)};
    Module& owner = add_group(*this, "aspp_modules");
    for (const int64_t dilation : options.dilations) {
      const std::string name = std::to_string(branches.size() - 1);
      branches.push_back(kIsPlus && dilation > 1 ? add_separable_unit(owner, name, inputs(), dilation)
                                                 : add_unit(owner, name, inputs(), dilation > 1 ? 3 : 1, dilation));
    }
    pyramid_ = chain({side_by_side(branches), add_unit(*this, "bottleneck", std::ssize(branches) * width(), 3)});
    if (!kIsPlus) return;
    if (first_inputs_ > 0) narrow_first_ = style().add_to(*this, "c1_bottleneck", {first_inputs_, options.first_width});
    Module& last = add_group(*this, "sep_bottleneck");
    decoder_ =
        chain({add_separable_unit(last, "0", width() + options.first_width), add_separable_unit(last, "1", width())});
  }

 protected:
  at::Tensor decode(const Maps& inputs, const Maps& stages) override {
    const at::Tensor features = pyramid_(inputs.front());
    if (!narrow_first_) return decoder_(features);
    if (stages.front().size(1) != first_inputs_)
      options().place.fail("its c1_in_channels is ", first_inputs_, "; set it to the first stage's ",
                           stages.front().size(1));
    return decoder_(at::cat({resized_as(features, stages.front()), narrow_first_(stages.front())}, 1));
  }

 private:
  int64_t first_inputs_;
  Layer pyramid_;
  Layer narrow_first_;
  Layer decoder_ = chain({});
};

}  // namespace

void add_decode_heads(Registry<DecodeHead>& registry) {
  registry.add<FcnHead>("FCNHead");
  registry.add<PyramidHead<false>>("PSPHead");
  registry.add<AsppHead<false>>("ASPPHead");
  registry.add<AsppHead<true>>("DepthwiseSeparableASPPHead");
  registry.add<PyramidHead<true>>("UPerHead");
}

}  // namespace hookline
