#include <algorithm>

#include <torch/nn/modules.h>

#include <hookline/core/block.h>
#include <hookline/core/model.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/parallel/sync_batch_norm.h>

namespace hookline {
namespace {

namespace nn = torch::nn;
using Activation = std::function<at::Tensor(const at::Tensor&)>;

Activation read_activation(const Config& config) {
  const std::string type = config.choice("type", {"ReLU", "Tanh", "Sigmoid", "GELU", "SiLU", "LeakyReLU"});
  if (type == "Tanh") return [](const at::Tensor& x) { return x.tanh(); };
  if (type == "Sigmoid") return [](const at::Tensor& x) { return x.sigmoid(); };
  if (type == "GELU") return [](const at::Tensor& x) { return at::gelu(x); };
  const bool in_place = config.get("inplace", false);
  if (type == "SiLU") return [=](at::Tensor x) { return in_place ? at::silu_(x) : at::silu(x); };
  if (type == "ReLU") return [=](const at::Tensor& x) { return in_place ? x.relu_() : x.relu(); };
  const double slope = config.get("negative_slope", 0.01);
  return [=](at::Tensor x) { return in_place ? at::leaky_relu_(x, slope) : at::leaky_relu(x, slope); };
}

/// A classifier for vectors of features. Each hidden step is a linear layer, a norm, an activation and dropout.
class Mlp final : public Model {
 public:
  struct Options {
    explicit Options(const Config& config)
        : dims(config.get<std::vector<int64_t>>("dims")),
          activation(read_activation(config.section("act_cfg"))),
          has_norm(config.has("norm_cfg")),
          dropout(config.get("dropout", 0.0)) {
      config.require(dims.size() >= 2 && std::ranges::min(dims) >= 1, "dims",
                     "must be two or more widths of at least 1");
      config.require(dropout >= 0 && dropout < 1, "dropout", "must be at least 0 and below 1");
      const Config norm = config.section("norm_cfg");
      syncs_norm = norm.choice("type", {"BN1d", "SyncBN"}) == "SyncBN";
      norm_eps = norm.get("eps", 1e-5);
      norm_momentum = norm.get("momentum", 0.1);
      trains_norm = norm.get("requires_grad", true);
      norm.require(norm_eps > 0, "eps", "must be above 0");
      norm.require(norm_momentum >= 0 && norm_momentum <= 1, "momentum", "must be from 0 to 1");
    }

    std::vector<int64_t> dims;
    Activation activation;
    bool has_norm;
    double dropout;
    double norm_eps;
    double norm_momentum;
    bool trains_norm;
    bool syncs_norm;
  };

  explicit Mlp(const Options& options) : activation_(options.activation), dropout_(options.dropout) {
    nn::ModuleList layers;
    nn::ModuleList norms;
    for (size_t i = 1; i < options.dims.size(); ++i) {
      const bool is_normed = options.has_norm && i + 1 < options.dims.size();
      layers->push_back(layers_.emplace_back(nn::LinearOptions(options.dims[i - 1], options.dims[i]).bias(!is_normed)));
      std::vector<at::Tensor> members = layers_.back()->parameters();
      if (is_normed) {
        norms->push_back(norms_.emplace_back(make_norm(options, options.dims[i])));
        members.insert(members.end(), {norms_.back()->weight, norms_.back()->bias});
      }
      blocks_.push_back(mark_block(*this, members));
    }
    for (at::Tensor& parameter : norms->parameters()) parameter.set_requires_grad(options.trains_norm);
    register_module("layers", layers);
    register_module("norms", norms);
  }

  Losses loss(const Batch& batch) override {
    const at::Tensor scores = forward(batch.at("inputs"));
    return {{"loss", at::cross_entropy_loss(scores, class_indices(batch.at("labels"), scores))}};
  }

  at::Tensor predict(const Batch& batch) override { return forward(batch.at("inputs")).softmax(1); }

  /// Names are "layers.i.x" and "norms.i.x".
  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    return LayerDepth{std::stoi(split(parameter, '.').at(1)), static_cast<int>(layers_.size())};
  }

 private:
  static std::shared_ptr<nn::BatchNorm1dImpl> make_norm(const Options& options, int64_t width) {
    const auto settings = nn::BatchNorm1dOptions(width).eps(options.norm_eps).momentum(options.norm_momentum);
    if (options.syncs_norm) return std::make_shared<SyncBatchNorm<nn::BatchNorm1dImpl>>(settings);
    return std::make_shared<nn::BatchNorm1dImpl>(settings);
  }

  at::Tensor forward(const at::Tensor& inputs) {
    at::Tensor x = inputs.dim() == 2 ? inputs : inputs.reshape({inputs.size(0), -1});
    if (!x.is_floating_point()) x = x.to(at::kFloat);
    if (const int64_t width = layers_.front()->options.in_features(); x.size(1) != width) {
      throw Error(
          concat("a sample has ", x.size(1), " features and the MLP's dims start with ", width, "; make them equal"));
    }
    for (size_t i = 0; i + 1 < layers_.size(); ++i) {
      const BlockScope scope(*blocks_[i]);
      x = layers_[i](x);
      x = activation_(norms_.empty() ? x : norms_[i](x));
      if (dropout_ > 0) x = at::dropout(x, dropout_, is_training());
    }
    const BlockScope scope(*blocks_.back());
    return layers_.back()(x).to(at::kFloat);
  }

  Activation activation_;
  double dropout_;
  std::vector<nn::Linear> layers_;
  std::vector<nn::BatchNorm1d> norms_;
  std::vector<std::shared_ptr<Block>> blocks_;
};

}  // namespace

void add_mlp(Registry<Model>& registry) { registry.add<Mlp>("MLP"); }

}  // namespace hookline
