#include <cmath>

#include <ATen/TensorOperators.h>

#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/layers.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

/// The base of the others. Alone it has no weights, and suits a backbone that ends in class scores.
class ClsHead : public Head {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries, const Value& usual_init = {})
        : initializer(config, usual_init),
          loss(registries.losses.build(config.section("loss").with_default("type", "CrossEntropyLoss"))),
          topk(read_topk(config, {1})),
          logs_accuracy(config.get("cal_acc", false)),
          accuracy_name(config.get<std::string>("accuracy_name", "top-{k}")),
          pools(config.get("with_avg_pool", false)),
          has_sigmoid_loss(is_sigmoid_loss(config.peek().get("loss"))) {}

    Initializer initializer;
    std::shared_ptr<Loss> loss;
    std::vector<int64_t> topk;
    bool logs_accuracy;
    std::string accuracy_name;
    bool pools;
    bool has_sigmoid_loss;
  };

  explicit ClsHead(const Options& options) : Head(options.initializer), options_(options) {}

  Losses loss(const at::Tensor& features, const at::Tensor& labels) final {
    return loss_and_outputs(features, labels).losses;
  }
  at::Tensor predict(const at::Tensor& features) final { return predict_outputs(features).at("predictions"); }

  LossOutputs loss_and_outputs(const at::Tensor& features, const at::Tensor& labels) override {
    return losses_of(score(pooled(features)), labels, "loss");
  }

  TensorMap predict_outputs(const at::Tensor& features) final {
    const at::Tensor logits = score(pooled(features));
    return {{"predictions", probabilities_of(logits)}, {"logits", logits}};
  }

 protected:
  virtual at::Tensor probabilities_of(const at::Tensor& logits) const {
    return (is_one_logit(logits.size(1)) ? at::cat({at::zeros_like(logits), logits}, 1) : logits)
        .softmax(1, at::kFloat);
  }

  /// Whether it is the log-odds of the second of two classes.
  virtual bool is_one_logit(int64_t scores) const { return scores == 1 && options_.has_sigmoid_loss; }

  virtual at::Tensor score(const at::Tensor& features) const {
    if (features.dim() >= 2) return features;
    throw Error(concat("ClsHead takes a row of class scores for each sample, and got a batch of shape ",
                       features.sizes(), "; choose a backbone that gives N x classes"));
  }

  at::Tensor pooled(const at::Tensor& features) const {
    return options_.pools ? average_positions(features) : features;
  }

  LossOutputs losses_of(const at::Tensor& scores, const at::Tensor& labels, const char* name) const {
    const bool is_binary = is_one_logit(scores.size(1));
    const at::Tensor of_classes = is_binary ? at::cat({at::zeros_like(scores), scores.detach()}, 1) : scores.detach();
    Losses losses;
    for (const int64_t k : options_.topk) {
      if (!options_.logs_accuracy || are_soft_labels(labels, of_classes)) break;
      std::string key = options_.accuracy_name;
      if (const size_t mark = key.find("{k}"); mark != std::string::npos) key.replace(mark, 3, std::to_string(k));
      const at::Tensor hits = count_top_k(of_classes, class_indices(labels, of_classes), k);
      losses.set(key, hits * (100.0 / static_cast<double>(scores.size(0))));
    }
    losses.set(name, options_.loss->compute(scores, is_binary && !are_soft_labels(labels, scores)
                                                        ? as_soft_labels(labels, of_classes).narrow(1, 1, 1)
                                                        : labels));
    return {losses, {{"logits", scores}}};
  }

 private:
  Options options_;
};

/// A head that has layers, from `in_channels` to `num_classes`.
class WeightedHead : public ClsHead {
 public:
  struct Options : ClsHead::Options {
    Options(const Config& config, const Registries& registries,
            const Value& usual_init = Dict{{"type", "Normal"}, {"layer", "Linear"}, {"std", 0.01}})
        : ClsHead::Options(config, registries, usual_init),
          inputs(read_count(config, "in_channels")),
          classes(read_count(config, "num_classes")) {}

    int64_t inputs;
    int64_t classes;
  };

  explicit WeightedHead(const Options& options)
      : ClsHead(options), inputs_(options.inputs), classes_(options.classes) {}

  std::optional<int64_t> classes() const override { return is_one_logit(classes_) ? 2 : classes_; }

 protected:
  at::Tensor checked(const at::Tensor& features) const {
    if (features.dim() == 2 && features.size(1) == inputs_) return features;
    throw Error(concat("the head takes ", inputs_, " features a sample, and got a batch of shape ", features.sizes(),
                       "; ", remedy_for(features)));
  }

 private:
  static std::string remedy_for(const at::Tensor& features) {
    if (features.dim() == 2) return concat("set the head's in_channels to ", features.size(1));
    if (features.dim() == 4) return "add a GlobalAveragePooling neck";
    if (features.dim() < 2) return "choose a backbone that gives N x in_channels";
    return "set a ViT's out_type to avg_featmap, give a distilled one a DeiTClsHead, or for N x channels x positions "
           "set the head's with_avg_pool";
  }

  int64_t inputs_;
  int64_t classes_;
};

class LinearClsHead : public WeightedHead {
 public:
  struct Options : WeightedHead::Options {
    Options(const Config& config, const Registries& registries)
        : WeightedHead::Options(config, registries), name(config.get<std::string>("fc_name", "fc")) {
      config.require(!name.empty() && !contains(name, "."), "fc_name", "must be a name without a dot");
    }

    std::string name;
  };

  explicit LinearClsHead(const Options& options)
      : WeightedHead(options), linear_(add_linear(*this, options.name, options.inputs, options.classes)) {}

 protected:
  at::Tensor score(const at::Tensor& features) const override { return linear_(checked(features)); }

 private:
  Layer linear_;
};

/// Scores each class alone. A label of -1 marks a difficult example, which training counts as positive.
template <class Base>
class MultiLabelHead final : public Base {
 public:
  struct Options : Base::Options {
    Options(const Config& config, const Registries& registries)
        : Base::Options(config.with_default("loss", Dict{{"use_sigmoid", true}}), registries) {}
  };

  explicit MultiLabelHead(const Options& options) : Base(options) {}

  LossOutputs loss_and_outputs(const at::Tensor& features, const at::Tensor& labels) override {
    return Base::loss_and_outputs(features, labels.dim() == 2 && labels.is_floating_point() ? labels.abs() : labels);
  }

 protected:
  at::Tensor probabilities_of(const at::Tensor& logits) const override { return logits.to(at::kFloat).sigmoid(); }
  bool is_one_logit(int64_t /*scores*/) const override { return false; }
};

/// Its `num_classes` outputs are the predictions themselves.
class RegressionHead final : public LinearClsHead {
 public:
  struct Options : LinearClsHead::Options {
    Options(const Config& config, const Registries& registries)
        : LinearClsHead::Options(config.with("loss", config.section("loss").with_default("type", "MSELoss"))
                                     .with_default("num_classes", 1),
                                 registries) {
      config.require(!logs_accuracy, "cal_acc", "must be false, as there are no classes");
      if (config.has("topk")) config.locate("topk").warn("has no effect, as there are no classes");
      if (config.has("accuracy_name") && config.peek().get("accuracy_name") != Value("accuracy_top-{k}"))
        config.locate("accuracy_name").warn("has no effect, as there are no classes");
    }
  };

  explicit RegressionHead(const Options& options) : LinearClsHead(options) {}

  std::optional<int64_t> classes() const override { return std::nullopt; }

 protected:
  at::Tensor probabilities_of(const at::Tensor& logits) const override { return logits.to(at::kFloat); }
  bool is_one_logit(int64_t /*scores*/) const override { return false; }
};

/// Hidden layers of `mid_channels` before the classifier, each with a norm, an activation and dropout.
class StackedLinearClsHead final : public WeightedHead {
 public:
  struct Options : WeightedHead::Options {
    Options(const Config& config, const Registries& registries)
        : WeightedHead::Options(config, registries, Value()),
          widths(config.get<std::vector<int64_t>>("mid_channels")),
          drop_rate(read_rate(config, "dropout_rate")) {
      config.require(!widths.empty() && std::ranges::min(widths) >= 1 && std::ranges::max(widths) <= kLargestCount,
                     "mid_channels", concat("must be one or more widths of 1 to ", kLargestCount));
      if (const Config section = config.section("norm_cfg"); config.has("norm_cfg") || config.is_probe())
        norm = Norm(section, {"BN1d", "SyncBN", "LN", "GN"});
      const Config section = config.section("act_cfg");
      if (config.has("act_cfg") || std::ranges::count(config.keys(), "act_cfg") == 0)
        activation = read_activation(section, "ReLU");
    }

    std::vector<int64_t> widths;
    double drop_rate;
    std::optional<Norm> norm;
    Layer activation;
  };

  explicit StackedLinearClsHead(const Options& options) : WeightedHead(options) {
    Module& owner = add_group(*this, "layers");
    std::vector<Layer> layers;
    int64_t inputs = options.inputs;
    for (const int64_t width : options.widths) {
      Module& block = add_group(owner, std::to_string(layers.size()));
      layers.push_back(chain({add_linear(block, "fc", std::exchange(inputs, width), width),
                              options.norm ? options.norm->add_to(block, "norm", width) : nullptr, options.activation,
                              dropout(block, options.drop_rate)}));
    }
    layers.push_back(add_linear(add_group(owner, std::to_string(layers.size())), "fc", inputs, options.classes));
    layers_ = chain(layers);
  }

 protected:
  at::Tensor score(const at::Tensor& features) const override { return layers_(checked(features)); }

 private:
  Layer layers_;
};

/// ViT's head. DeiT's has a second classifier for the distillation token, and averages the two.
template <bool kIsDistilled>
class TokenHead final : public WeightedHead {
 public:
  struct Options : WeightedHead::Options {
    Options(const Config& config, const Registries& registries)
        : WeightedHead::Options(config, registries, Dict{{"type", "Constant"}, {"layer", "Linear"}, {"val", 0}}),
          hidden(config.get_optional<Config>("hidden_dim") ? read_count(config, "hidden_dim") : 0),
          activation(read_activation(config.section("act_cfg"), "Tanh")) {}

    int64_t hidden;
    Layer activation;
  };

  explicit TokenHead(const Options& options) : WeightedHead(options) {
    Module& layers = add_group(*this, "layers");
    Layer hidden;
    if (options.hidden > 0) {
      hidden = chain({add_linear(layers, "pre_logits", options.inputs, options.hidden), options.activation});
      hidden_parameters_ = layers.parameters();
    }
    const int64_t width = options.hidden > 0 ? options.hidden : options.inputs;
    of_class_token_ = chain({hidden, add_linear(layers, "head", width, options.classes)});
    if (kIsDistilled) of_distillation_token_ = chain({hidden, add_linear(layers, "head_dist", width, options.classes)});
  }

  void init_weights() override {
    WeightedHead::init_weights();
    if (hidden_parameters_.empty()) return;
    fill_truncated_normal(hidden_parameters_[0], 1 / std::sqrt(hidden_parameters_[0].size(1)));
    hidden_parameters_[1].detach().zero_();
  }

 protected:
  at::Tensor score(const at::Tensor& features) const override {
    if (!kIsDistilled) return of_class_token_(checked(features));
    if (features.dim() != 3 || features.size(1) != 2) {
      throw Error(concat("DeiTClsHead takes two tokens a sample, and got a batch of shape ", features.sizes(),
                         "; set the backbone's type to DistilledVisionTransformer and its out_type to cls_token, or "
                         "the head's type to VisionTransformerClsHead"));
    }
    return (of_class_token_(checked(features.select(1, 0))) + of_distillation_token_(features.select(1, 1))) / 2;
  }

 private:
  std::vector<at::Tensor> hidden_parameters_;
  Layer of_class_token_;
  Layer of_distillation_token_;
};

/// Classifies by a binary code, which serves for retrieval (Su et al., NeurIPS 2018).
class GreedyHashHead final : public WeightedHead {
 public:
  struct Options : WeightedHead::Options {
    Options(const Config& config, const Registries& registries)
        : WeightedHead::Options(config, registries),
          bits(read_count(config, "bit")),
          alpha(read_number(config, "alpha", 0.1)) {
      config.require(alpha >= 0, "alpha", "must not be negative");
    }

    int64_t bits;
    double alpha;
  };

  explicit GreedyHashHead(const Options& options)
      : WeightedHead(options),
        hash_(add_linear(*this, "hash_layer", options.inputs, options.bits)),
        classifier_(add_linear(*this, "fc", options.bits, options.classes)),
        alpha_(options.alpha) {}

  LossOutputs loss_and_outputs(const at::Tensor& features, const at::Tensor& labels) override {
    const at::Tensor values = hash_(checked(pooled(features)));
    LossOutputs outputs = losses_of(classify(values), labels, "loss_cls");
    outputs.losses.set("loss_hash", alpha_ * (values.to(at::kFloat).abs() - 1).abs().pow(3).mean());
    return outputs;
  }

 protected:
  at::Tensor score(const at::Tensor& features) const override { return classify(hash_(checked(features))); }

 private:
  /// The difference is exactly 0, and carries the gradient straight past the sign.
  at::Tensor classify(const at::Tensor& values) const {
    return classifier_(values.detach().sign() + (values - values.detach()));
  }

  Layer hash_;
  Layer classifier_;
  double alpha_;
};

template <class Kind>
Builder<Head> read_head_without_layers(const Config& config, const Registries& registries) {
  const typename Kind::Options options(config, registries);
  if (options.initializer.has_rules()) config.locate("init_cfg").warn("has no effect; this head has no layers");
  return [options] { return std::make_shared<Kind>(options); };
}

}  // namespace

void add_heads(Registry<Head>& registry) {
  registry.add("ClsHead", read_head_without_layers<ClsHead>);
  registry.add<LinearClsHead>("LinearClsHead");
  registry.add<StackedLinearClsHead>("StackedLinearClsHead");
  registry.add("MultiLabelClsHead", read_head_without_layers<MultiLabelHead<ClsHead>>);
  registry.add<MultiLabelHead<LinearClsHead>>("MultiLabelLinearClsHead");
  registry.add<RegressionHead>("RegressionHead");
  registry.add<TokenHead<false>>("VisionTransformerClsHead");
  registry.add<TokenHead<true>>("DeiTClsHead");
  registry.add<GreedyHashHead>("GreedyHashHead");
}

}  // namespace hookline
