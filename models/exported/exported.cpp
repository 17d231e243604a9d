// The two components that run an export.

#include <hookline/core/paths.h>
#include <hookline/models/builtins.h>
#include <hookline/models/exported/export.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

struct ExportOptions {
  explicit ExportOptions(const Config& config) : file(get_path(config, "file")), initializer(config) {
    config.require(!initializer.has_rules(), "init_cfg",
                   "may only name Pretrained weights; the export has its own start");
  }

  std::string file;
  Initializer initializer;
};

/// An export that takes images and gives features or class scores.
class ExportedBackbone final : public Backbone {
 public:
  using Options = ExportOptions;

  explicit ExportedBackbone(const Options& options)
      : Backbone(options.initializer), file_(options.file), export_(options.file, *this) {}

  at::Tensor forward(const at::Tensor& images) override {
    const TensorMap outputs = export_.run({{"inputs", images}});
    if (outputs.size() != 1) throw Error("a backbone gives one tensor, and this export gives " + join(outputs.keys()));
    const at::Tensor& features = outputs.begin()->second;
    if (features.is_floating_point() && features.dim() > 0 && features.size(0) == images.size(0))
      return as_float(features);
    throw Error(concat(file_, ": its output is ", features.scalar_type(), ' ', features.sizes(),
                       ", and no row of features for each image; export it again, and choose the features with call="));
  }

  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    constexpr std::string_view kOwn = "backbone.";
    return export_.layer_depth(parameter.starts_with(kOwn) ? parameter.substr(kOwn.size()) : "");
  }

  std::vector<std::string> no_weight_decay() const override { return export_.no_weight_decay(); }

 private:
  std::string file_;
  Export export_;
};

/// An export that takes a batch's fields by name, and gives named losses.
class ExportedModel final : public Model {
 public:
  struct Options : ExportOptions {
    explicit Options(const Config& config)
        : ExportOptions(config),
          predictions(config.get<std::string>("predictions", "logits")),
          weight(config.get_optional<std::string>("loss_weight_from")) {
      config.require(!contains(weight.value_or(""), "loss"), "loss_weight_from", "must name a count, and no loss");
    }

    /// The output that metrics score, and the one that the losses are means over.
    std::string predictions;
    std::optional<std::string> weight;
  };

  explicit ExportedModel(const Options& options) : options_(options), export_(options.file, *this) {}

  /// Of the outputs, the losses and any other single numbers, which are logged.
  LossOutputs loss_and_outputs(const Batch& batch) override {
    const TensorMap outputs = export_.run(batch);
    LossOutputs sorted;
    bool has_loss = false;
    for (const auto& [name, output] : outputs) {
      has_loss = has_loss || contains(name, "loss");
      (contains(name, "loss") || output.dim() == 0 ? sorted.losses : sorted.tensors).set(name, output);
      if (name == options_.weight) sorted.weight = output;
    }
    if (options_.weight && !sorted.weight.defined()) {
      throw Error(concat(options_.file, " has no output ", in_quotes(*options_.weight),
                         "; set the model's loss_weight_from to one of ", join(outputs.keys())));
    }
    if (has_loss) return sorted;
    throw Error(concat(options_.file, ": no output has \"loss\" in its name (", join(outputs.keys()),
                       "); export it with a loss, or use it as an ExportedBackbone"));
  }

  TensorMap predict_outputs(const Batch& batch) override {
    const TensorMap outputs = export_.run(batch);
    if (outputs.contains(options_.predictions)) {
      TensorMap ordered{{options_.predictions, {}}};
      for (const auto& [name, output] : outputs) ordered.set(name, output);
      return ordered;
    }
    throw Error(concat(options_.file, " has no output ", in_quotes(options_.predictions),
                       " for the metrics; set the model's predictions to one of ", join(outputs.keys())));
  }

  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return export_.layer_depth(parameter);
  }
  std::vector<std::string> no_weight_decay(const std::string& /*part*/) const override {
    return export_.no_weight_decay();
  }
  std::vector<PretrainedWeights> pretrained() const override { return options_.initializer.pretrained(""); }

 private:
  Options options_;
  Export export_;
};

}  // namespace

void add_exported(Registries& registries) {
  registries.backbones.add<ExportedBackbone>("ExportedBackbone");
  registries.models.add<ExportedModel>("ExportedModel");
}

}  // namespace hookline
