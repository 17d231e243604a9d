#include <algorithm>

#include <ATen/ATen.h>

#include <hookline/models/builtins.h>
#include <hookline/models/vision/backbones/staged_backbone.h>

namespace hookline {
namespace {

/// Simonyan and Zisserman, 2015. With `num_classes` it takes images of 224 pixels.
class Vgg final : public StagedBackbone {
 public:
  struct Options : StagedBackbone::Options {
    explicit Options(const Config& config)
        : StagedBackbone::Options(
              config, List{kaiming_convolutions(), Dict{{"type", "Normal"}, {"layer", "Linear"}, {"std", 0.01}}}),
          depth(config.get<int>("depth")),
          stages(static_cast<int>(read_count(config, "num_stages", 5, 5))),
          out_indices(config, stages + (classes > 0 ? 1 : 0)),
          dilations(read_steps(config, "dilations", {1, 1, 1, 1, 1}, stages)),
          has_norm(config.has("norm_cfg")),
          norm(read_image_norm(config)),
          activation(read_activation(config.section("act_cfg"), "ReLU")),
          rounds_up(config.get("ceil_mode", false)),
          has_last_pool(config.get("with_last_pool", true)) {
      config.require(depth == 11 || depth == 13 || depth == 16 || depth == 19, "depth", "must be 11, 13, 16 or 19");
      has_in_channels = false;
      config.require(frozen_stages <= stages, "frozen_stages", concat("must be at most ", stages));
    }

    int depth;
    int stages;
    OutIndices out_indices;
    std::vector<int64_t> dilations;
    bool has_norm;
    Norm norm;
    Layer activation;
    bool rounds_up;
    bool has_last_pool;
  };

  explicit Vgg(const Options& options) : StagedBackbone(options, 3) {
    Module& features = add_group(*this, "features");
    int64_t inputs = 3;
    for (int stage = 0, number = 0; stage < options.stages; ++stage, ++number) {
      const int convolutions = stage < 2 ? (options.depth == 11 ? 1 : 2) : std::max((options.depth - 7) / 3, 2);
      const int64_t outputs = 64 << std::min(stage, 3);
      std::vector<Layer> layers;
      for (int i = 0; i < convolutions; ++i, ++number) {
        const ConvShape shape{std::exchange(inputs, outputs), outputs, 3, 1, options.dilations[stage], 1, true};
        const Layer layer = add_conv_module(features, std::to_string(number), shape,
                                            options.has_norm ? &options.norm : nullptr, options.activation);
        Module& added = *features.children().back();
        layers.push_back(as_block(added, layer, options.with_cp));
        if (stage < options.frozen_stages) freeze(added);
      }
      if (options.has_last_pool || stage + 1 < options.stages)
        layers.push_back(pooling_after(stage, options.rounds_up));
      if (stage <= options.out_indices.last() || options.classes > 0) append(chain(layers));
      end_stage(stage, options.out_indices);
    }
    if (options.classes > 0) add_classifier(options.classes);
  }

  bool prefers_channels_last() const override { return true; }

 private:
  static Layer pooling_after(int stage, bool rounds_up) {
    return [=](const at::Tensor& x) {
      if (rounds_up || std::min(x.size(2), x.size(3)) >= 2) return at::max_pool2d(x, 2, 2, 0, 1, rounds_up);
      throw Error(concat("the images are too small for VGG, whose stage ", stage + 1, " cannot halve ", x.size(2),
                         " x ", x.size(3),
                         " pixels; Resize them to 32 or more, or set the backbone's ceil_mode to true"));
    };
  }

  void add_classifier(int64_t outputs) {
    constexpr int64_t kFeatures = int64_t{512} * 7 * 7;
    constexpr int64_t kHidden = 4096;
    Module& classifier = add_group(*this, "classifier");
    append([](const at::Tensor& x) {
      if (x[0].numel() == kFeatures) return x.flatten(1);
      throw Error(concat("VGG's classifier takes 512 x 7 x 7 features, and got a batch of shape ", x.sizes(),
                         "; Resize the images to 224 and keep all five stages, or remove the backbone's num_classes "
                         "and use a GlobalAveragePooling neck and a LinearClsHead"));
    });
    for (const auto& [name, inputs] : {std::pair{"0", kFeatures}, {"3", kHidden}}) {
      const Layer linear = add_linear(classifier, name, inputs, kHidden);
      append(chain({as_block(*classifier.children().back(), linear), at::relu, dropout(classifier, 0.5)}));
    }
    append(add_linear(classifier, "6", kHidden, outputs));
  }
};

}  // namespace

void add_vgg(Registry<Backbone>& registry) { registry.add<Vgg>("VGG"); }

}  // namespace hookline
