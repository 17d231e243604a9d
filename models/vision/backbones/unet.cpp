#include <torch/nn/modules/conv.h>

#include <hookline/models/builtins.h>
#include <hookline/models/layers.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/backbones/staged_backbone.h>

namespace hookline {
namespace {

/// A UNet's `upsample_cfg`: what doubles the size of the features, and halves their channels.
struct Upsampling {
  explicit Upsampling(const Config& config)
      : is_deconv(config.choice("type", {"InterpConv", "DeconvModule"}) == "DeconvModule") {
    kernel = read_count(config, "kernel_size", is_deconv ? 4 : 1, /*most=*/64);
    if (is_deconv) {
      config.require(kernel % 2 == 0, "kernel_size", "must be even");
      return;
    }
    config.require(kernel % 2 == 1 && config.get<int64_t>("padding", 0) == kernel / 2, "padding",
                   "must keep the size: half of an odd kernel_size, rounded down");
    convolves_first = config.get("conv_first", false);
    const Config resizing = config.section("upsample_cfg");
    // Upstream's default is bilinear for the whole dict, and nearest within one.
    is_nearest = resizing.with_default("mode", config.has("upsample_cfg") ? "nearest" : "bilinear")
                     .choice("mode", {"bilinear", "nearest"}) == "nearest";
    aligns_corners = resizing.get_optional<bool>("align_corners").value_or(false);
  }

  Layer add_to(torch::nn::Module& owner, const ConvStyle& style, int64_t inputs, int64_t outputs) const {
    if (is_deconv) {
      torch::nn::Module& group = add_group(owner, "deconv_upsamping");  // Upstream's spelling.
      const auto deconv = group.register_module(
          "0", torch::nn::ConvTranspose2d(
                   torch::nn::ConvTranspose2dOptions(inputs, outputs, kernel).stride(2).padding(kernel / 2 - 1)));
      return chain({[deconv](const at::Tensor& x) { return deconv->forward(x); },
                    style.norm ? style.norm->add_to(group, "1", outputs) : nullptr, style.activation});
    }
    const Layer conv =
        style.add_to(add_group(owner, "interp_upsample"), convolves_first ? "0" : "1", {inputs, outputs, kernel});
    const Layer enlarge = [*this](const at::Tensor& x) {
      const std::array size{2 * x.size(2), 2 * x.size(3)};
      return is_nearest ? at::upsample_nearest2d(x, size) : resize_bilinear(x, size, aligns_corners);
    };
    return convolves_first ? chain({conv, enlarge}) : chain({enlarge, conv});
  }

  bool is_deconv;
  int64_t kernel;
  bool convolves_first = false;
  bool is_nearest = false;
  bool aligns_corners = false;
};

/// Ronneberger et al., 2015, as MMSegmentation has it. It gives the deepest features, and then each decoder stage's.
class UNet final : public Backbone {
 public:
  struct Options {
    explicit Options(const Config& config)
        : initializer(config, kaiming_convolutions()),
          channels(read_count(config, "in_channels", 3)),
          width(read_count(config, "base_channels", 64)),
          stages(static_cast<int>(read_count(config, "num_stages", 5, /*most=*/12))),
          strides(read_steps(config, "strides", {1, 1, 1, 1, 1}, stages)),
          encoder_convs(read_steps(config, "enc_num_convs", {2, 2, 2, 2, 2}, stages)),
          encoder_dilations(read_steps(config, "enc_dilations", {1, 1, 1, 1, 1}, stages)),
          downsamples(config.get<std::vector<bool>>("downsamples", {true, true, true, true})),
          style(config, /*has_norm_by_default=*/true),
          upsampling(config.section("upsample_cfg")),
          norm_eval(config.get("norm_eval", false)),
          with_cp(config.get("with_cp", false)) {
      config.require(stages >= 2, "num_stages", "must be at least 2");
      decoder_convs = read_steps(config, "dec_num_convs", {2, 2, 2, 2}, stages - 1);
      decoder_dilations = read_steps(config, "dec_dilations", {1, 1, 1, 1}, stages - 1);
      config.require(std::ssize(downsamples) >= stages - 1, "downsamples",
                     "must have a flag for each stage but the first");
      config.require(std::ranges::max(strides) <= 2, "strides", "must be 1 or 2, as the decoder doubles the size");
    }

    Initializer initializer;
    int64_t channels;
    int64_t width;
    int stages;
    std::vector<int64_t> strides;
    std::vector<int64_t> encoder_convs;
    std::vector<int64_t> encoder_dilations;
    std::vector<int64_t> decoder_convs;
    std::vector<int64_t> decoder_dilations;
    std::vector<bool> downsamples;
    ConvStyle style;
    Upsampling upsampling;
    bool norm_eval;
    bool with_cp;
  };

  explicit UNet(const Options& options)
      : Backbone(options.initializer), options_(options), divisor_(options.strides[0]) {
    Module& encoder = add_group(*this, "encoder");
    Module& decoder = add_group(*this, "decoder");
    const Layer pool = [](const at::Tensor& x) { return at::max_pool2d(x, 2); };
    for (int stage = 0; stage < options.stages; ++stage) {
      const int64_t width = options.width << stage;
      const bool pools = stage > 0 && options.strides[stage] == 1 && options.downsamples[stage - 1];
      const ConvShape shape{stage > 0 ? width / 2 : options.channels, width, 3, options.strides[stage],
                            options.encoder_dilations[stage]};
      Module& block = add_group(add_group(encoder, std::to_string(stage)), pools ? "1" : "0");
      encoder_.push_back(chain({pools ? pool : nullptr, add_block(block, shape, options.encoder_convs[stage])}));
      if (stage == 0) continue;
      Module& owner = add_group(decoder, std::to_string(stage - 1));
      const Layer merge =
          add_block(add_group(owner, "conv_block"), {width, width / 2, 3, 1, options.decoder_dilations[stage - 1]},
                    options.decoder_convs[stage - 1]);
      const bool shrinks = pools || options.strides[stage] > 1;
      divisor_ *= shrinks ? 2 : 1;
      const Layer upsample =
          shrinks ? options.upsampling.add_to(add_group(owner, "upsample"), options.style, width, width / 2)
                  : options.style.add_to(owner, "upsample", {width, width / 2});
      decoder_.emplace_back(as_block(*owner.children().back(), upsample, options.with_cp), merge);
    }
  }

  at::Tensor forward(const at::Tensor& images) override { return forward_stages(images).back(); }

  std::vector<at::Tensor> forward_stages(const at::Tensor& images) override {
    require_images(images, options_.channels, /*has_in_channels=*/true);
    if (images.size(2) % divisor_ != 0 || images.size(3) % divisor_ != 0) {
      throw Error(concat(
          "this UNet takes heights and widths that are multiples of ", divisor_, ", got ", images.size(2), " x ",
          images.size(3),
          "; choose such a crop_size, and to test add a Pad step with that size_divisor, or slide with test_cfg"));
    }
    std::vector<at::Tensor> skips;
    skips.reserve(encoder_.size());
    for (const Layer& stage : encoder_) skips.push_back(stage(skips.empty() ? images : skips.back()));
    std::vector outputs{skips.back()};
    for (size_t stage = decoder_.size(); stage-- > 0;) {
      const auto& [upsample, merge] = decoder_[stage];
      outputs.push_back(merge(at::cat({skips[stage], upsample(outputs.back())}, 1)));
    }
    return outputs;
  }

  void train(bool is_on) override {
    Backbone::train(is_on);
    if (options_.norm_eval) evaluate_batch_norms(*this);
  }

  bool prefers_channels_last() const override { return true; }

 private:
  /// The first convolution has the stride, and the others the dilation.
  Layer add_block(Module& block, const ConvShape& shape, int64_t count) const {
    Module& owner = add_group(block, "convs");
    std::vector layers{options_.style.add_to(owner, "0", {shape.inputs, shape.outputs, 3, shape.stride})};
    for (int64_t i = 1; i < count; ++i)
      layers.push_back(
          options_.style.add_to(owner, std::to_string(i), {shape.outputs, shape.outputs, 3, 1, shape.dilation}));
    return as_block(block, chain(layers), options_.with_cp);
  }

  Options options_;
  int64_t divisor_;
  std::vector<Layer> encoder_;
  /// What enlarges the deeper features, and what merges them with the encoder's.
  std::vector<std::pair<Layer, Layer>> decoder_;
};

}  // namespace

void add_unet(Registry<Backbone>& registry) { registry.add<UNet>("UNet"); }

}  // namespace hookline
