#include <algorithm>

#include <ATen/ops/cross_entropy_loss.h>

#include <hookline/core/block.h>
#include <hookline/core/model.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

const char* usual_output(const Value& loss) {
  return is_regression_loss(loss) ? "identity" : is_sigmoid_loss(loss) ? "sigmoid" : "softmax";
}

/// For vectors of features. Each hidden step is a linear layer, a norm, an activation and dropout.
class Mlp final : public Model {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries)
        : source(config),
          dims(config.get<std::vector<int64_t>>("dims")),
          activation(read_activation(config.section("act_cfg"), "ReLU")),
          has_norm(config.has("norm_cfg")),
          norm(config.section("norm_cfg"), {"BN1d", "SyncBN"}),
          dropout(read_rate(config, "dropout")),
          output(config.with_default("output", usual_output(config.peek().get("loss")))
                     .choice("output", {"softmax", "sigmoid", "identity"})) {
      config.require(dims.size() >= 2 && std::ranges::min(dims) >= 1, "dims",
                     "must be two or more widths of at least 1");
      if (const auto given = config.get_optional<Config>("loss")) loss = registries.losses.build(*given);
    }

    Config source;
    std::vector<int64_t> dims;
    Layer activation;
    bool has_norm;
    Norm norm;
    double dropout;
    /// What makes predictions of the last layer's values.
    std::string output;
    std::shared_ptr<Loss> loss;
  };

  explicit Mlp(const Options& options) : width_(options.dims.front()), output_(options.output), loss_(options.loss) {
    allocate_weights(options.source, [&] { add_steps(options); });
  }

  LossOutputs loss_and_outputs(const Batch& batch) override {
    const auto [logits, features] = forward(field_of(batch, "inputs"));
    const at::Tensor& labels = field_of(batch, "labels");
    return {{{"loss",
              loss_ ? loss_->compute(logits, labels) : at::cross_entropy_loss(logits, class_indices(labels, logits))}},
            {{"logits", logits}, {"features", features}}};
  }

  TensorMap predict_outputs(const Batch& batch) override {
    const auto [logits, features] = forward(field_of(batch, "inputs"));
    return {{"predictions", output_ == "softmax"   ? logits.softmax(1)
                            : output_ == "sigmoid" ? logits.sigmoid()
                                                   : logits},
            {"logits", logits},
            {"features", features}};
  }

  bool is_input(std::string_view field) const override { return field == "inputs"; }

  /// Names are "layers.i.x" and "norms.i.x".
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return LayerDepth{std::stoi(split(parameter, '.').at(1)), static_cast<int>(steps_.size())};
  }

 private:
  void add_steps(const Options& options) {
    Module& layers = add_group(*this, "layers");
    Module& norms = add_group(*this, "norms");
    std::vector<Layer> steps;
    for (size_t i = 0; i + 1 < options.dims.size(); ++i) {
      const bool is_hidden = i + 2 < options.dims.size();
      const bool is_normed = options.has_norm && is_hidden;
      const std::string name = std::to_string(i);
      std::vector<Layer> step{add_linear(layers, name, options.dims[i], options.dims[i + 1], !is_normed)};
      if (is_normed) step.push_back(options.norm.add_to(norms, name, options.dims[i + 1]));
      if (is_hidden) step.insert(step.end(), {options.activation, dropout(*this, options.dropout)});
      steps.push_back(chain(step));
    }
    // Afterwards, since `children` copies them all each time.
    const auto norm_of_step = norms.children();
    for (size_t i = 0; const std::shared_ptr<Module>& linear : layers.children()) {
      std::vector<at::Tensor> members = linear->parameters();
      if (i < norm_of_step.size()) std::ranges::copy(norm_of_step[i]->parameters(), std::back_inserter(members));
      steps_.emplace_back(mark_block(*linear, members), steps[i++]);
    }
  }

  /// What the last layer gives, and what it takes.
  std::pair<at::Tensor, at::Tensor> forward(const at::Tensor& inputs) {
    at::Tensor x = as_float(inputs.dim() == 1 ? inputs.unsqueeze(1) : inputs.flatten(1));
    if (x.size(1) != width_) {
      throw Error(
          concat("a sample has ", x.size(1), " features and the MLP's dims start with ", width_, "; make them equal"));
    }
    at::Tensor features;
    for (const auto& [block, step] : steps_) {
      const BlockScope scope(*block);
      features = std::exchange(x, step(x));
    }
    return {x.to(at::kFloat), features};
  }

  int64_t width_;
  std::string output_;
  std::shared_ptr<Loss> loss_;
  std::vector<std::pair<std::shared_ptr<Block>, Layer>> steps_;
};

}  // namespace

void add_mlp(Registry<Model>& registry) { registry.add<Mlp>("MLP"); }

}  // namespace hookline
