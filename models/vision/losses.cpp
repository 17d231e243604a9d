#include <ATen/ATen.h>

#include <hookline/core/device_copies.h>
#include <hookline/core/log.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/parts.h>

namespace hookline {
namespace {

/// Cross-entropy after a softmax, or with `use_sigmoid` for each class alone. It is summed over the classes and
/// averaged over the samples. As upstream, class weights do not enter the divisor.
class CrossEntropyLoss : public Loss {
 public:
  explicit CrossEntropyLoss(const Config& config)
      : source_(config),
        weight_(read_number(config, "loss_weight", 1.0)),
        temperature_(read_number(config, "temperature", 1.0)),
        class_weights_(config.get<std::vector<float>>("class_weight", {})),
        uses_sigmoid_(config.get_optional<bool>("use_sigmoid").value_or(false)),
        is_sum_(config.choice("reduction", {"mean", "sum"}) == "sum") {
    if (config.get("use_soft", false)) {
      config.require(!uses_sigmoid_, "use_soft", "use_sigmoid is set too; keep one of them");
      config.locate("use_soft").warn("has no effect; soft labels are always taken as such");
    }
    config.require(temperature_ > 0, "temperature", "must be above 0");
    if (!uses_sigmoid_ && !config.is_probe()) return;
    positive_weights_ = config.get<std::vector<float>>("pos_weight", {});
    averages_classes_ = config.get("average_classes", false);
    rounds_up_ = config.get("label_ceil", false);
  }

  at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const override {
    const at::Tensor wide = temperature_ == 1 ? scores.to(at::kFloat) : scores.to(at::kFloat) / temperature_;
    const auto tensor_of = [&](const std::vector<float>& weights, const char* key) {
      if (weights.empty()) return at::Tensor();
      const int64_t classes = scores.size(uses_sigmoid_ ? -1 : 1);
      if (std::ssize(weights) == classes || (uses_sigmoid_ && weights.size() == 1))
        return upload(at::tensor(weights), wide.device());
      throw Error(concat(source_.where(key), ": has ", weights.size(), " numbers and the model has ", classes,
                         " classes; give one for each class"));
    };
    at::Tensor sum;
    if (uses_sigmoid_) {
      const at::Tensor soft_labels = as_soft_labels(labels, scores);
      sum = at::binary_cross_entropy_with_logits(wide, rounds_up_ ? soft_labels.ceil() : soft_labels,
                                                 tensor_of(class_weights_, "class_weight"),
                                                 tensor_of(positive_weights_, "pos_weight"), at::Reduction::Sum);
    } else {
      const at::Tensor targets =
          are_soft_labels(labels, scores) ? labels.to(at::kFloat) : class_indices(labels, scores);
      sum = at::cross_entropy_loss(wide, targets, tensor_of(class_weights_, "class_weight"), at::Reduction::Sum);
    }
    return sum * (weight_ / static_cast<double>(is_sum_ ? 1 : averages_classes_ ? scores.numel() : scores.size(0)));
  }

 private:
  Config source_;
  double weight_;
  double temperature_;
  std::vector<float> class_weights_;
  bool uses_sigmoid_;
  bool is_sum_;
  std::vector<float> positive_weights_;
  bool averages_classes_ = false;
  bool rounds_up_ = false;
};

/// Moves a fraction of each label to the other classes. docs/models.md has the formula of each `mode`.
class LabelSmoothLoss final : public CrossEntropyLoss {
 public:
  explicit LabelSmoothLoss(const Config& config)
      : CrossEntropyLoss(config.with_default("use_sigmoid", config.peek().get("mode") == Value("multi_label"))),
        mode_(config.choice("mode", {"original", "classy_vision", "multi_label", "others"})),
        smoothing_(config.get<double>("label_smooth_val")),
        classes_(config.get_optional<int64_t>("num_classes")) {
    config.require(smoothing_ >= 0 && smoothing_ < 1, "label_smooth_val", "must be at least 0 and below 1");
    if (mode_ == "classy_vision") smoothing_ /= 1 + smoothing_;
  }

  at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const override {
    const int64_t classes = scores.size(-1);
    if (classes != classes_.value_or(classes))
      throw Error(concat("the loss's num_classes is not the head's ", classes, "; make them equal, or remove it"));
    if (smoothing_ == 0) return CrossEntropyLoss::compute(scores, labels);
    const at::Tensor soft_labels = as_soft_labels(labels, scores);
    if (mode_ == "multi_label")
      return CrossEntropyLoss::compute(scores, (soft_labels > 0) * (1 - 2 * smoothing_) + smoothing_);
    if (mode_ == "others" && classes == 1)
      throw Error("label smoothing needs a second class; raise num_classes, or set the smoothing to 0");
    const double each = smoothing_ / static_cast<double>(mode_ == "others" ? classes - 1 : classes);
    return CrossEntropyLoss::compute(scores, soft_labels * (1 - each * static_cast<double>(classes)) + each);
  }

 private:
  std::string mode_;
  double smoothing_;
  std::optional<int64_t> classes_;
};

/// A loss of each score alone, of which the sum is divided by the number of samples, or of all scores.
class ElementwiseLoss final : public Loss {
 public:
  using Formula = std::function<at::Tensor(const at::Tensor& scores, const at::Tensor& targets)>;

  ElementwiseLoss(const Config& config, bool is_regression, Formula formula)
      : formula_(std::move(formula)),
        weight_(read_number(config, "loss_weight", 1.0)),
        is_regression_(is_regression),
        averages_classes_(is_regression || config.get("average_classes", false)),
        is_sum_(config.choice("reduction", {"mean", "sum"}) == "sum") {}

  at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const override {
    const at::Tensor targets = is_regression_ ? regression_targets(labels, scores) : as_soft_labels(labels, scores);
    const int64_t count = is_sum_ ? 1 : averages_classes_ ? scores.numel() : scores.size(0);
    return formula_(scores.to(at::kFloat), targets).sum() * (weight_ / static_cast<double>(count));
  }

 private:
  Formula formula_;
  double weight_;
  bool is_regression_;
  bool averages_classes_;
  bool is_sum_;
};

double read_non_negative(const Config& config, const char* key, double fallback) {
  const double number = read_number(config, key, fallback);
  config.require(number >= 0, key, "must not be negative");
  return number;
}

/// Lin et al., 2017: binary cross-entropy, weighted by a power of how far each probability is off.
ElementwiseLoss::Formula read_focal_loss(const Config& config) {
  return [gamma = read_non_negative(config, "gamma", 2), alpha = read_non_negative(config, "alpha", 0.25)](
             const at::Tensor& scores, const at::Tensor& targets) {
    const at::Tensor probability = scores.sigmoid();
    const at::Tensor miss = probability + targets * (1 - 2 * probability);
    return at::binary_cross_entropy_with_logits(scores, targets, {}, {}, at::Reduction::None) * miss.pow(gamma) *
           (1 - alpha + targets * (2 * alpha - 1));
  };
}

/// Ridnik et al., 2021: negatives have a power of their own, and cost nothing below the probability `clip`.
ElementwiseLoss::Formula read_asymmetric_loss(const Config& config) {
  const double margin = config.get<Value>("clip", 0.05).is_null() ? 0 : read_non_negative(config, "clip", 0.05);
  return [margin, of_positives = read_non_negative(config, "gamma_pos", 0),
          of_negatives = read_non_negative(config, "gamma_neg", 4), eps = read_non_negative(config, "eps", 1e-8),
          uses_sigmoid = config.get("use_sigmoid", true),
          is_weight_fixed = config.get("disable_torch_grad_focal_loss", false)](const at::Tensor& scores,
                                                                                const at::Tensor& targets) {
    const at::Tensor probability = uses_sigmoid ? scores.sigmoid() : scores.softmax(-1);
    const at::Tensor hit = at::lerp((1 + margin - probability).clamp_max(1), probability, targets);
    return -hit.clamp_min(eps).log() *
           (1 - (is_weight_fixed ? hit.detach() : hit)).pow(of_negatives + targets * (of_positives - of_negatives));
  };
}

ElementwiseLoss::Formula read_smooth_l1_loss(const Config& config) {
  return [beta = read_non_negative(config, "beta", 1)](const at::Tensor& scores, const at::Tensor& targets) {
    return at::smooth_l1_loss(scores, targets, at::Reduction::None, beta);
  };
}

}  // namespace

void add_losses(Registry<Loss>& registry) {
  registry.add<CrossEntropyLoss>("CrossEntropyLoss");
  registry.add<LabelSmoothLoss>("LabelSmoothLoss");
  const auto add = [&](const char* name, bool is_regression,
                       const std::function<ElementwiseLoss::Formula(const Config&)>& read) {
    registry.add(name, [=](const Config& config, const Registries& /*all*/) -> Builder<Loss> {
      return [loss = std::make_shared<ElementwiseLoss>(config, is_regression, read(config))] { return loss; };
    });
  };
  using Numbers = const at::Tensor&;
  add("FocalLoss", false, read_focal_loss);
  add("AsymmetricLoss", false, read_asymmetric_loss);
  add("MSELoss", true, [](const Config& /*config*/) {
    return [](Numbers scores, Numbers targets) { return (scores - targets).square(); };
  });
  add("L1Loss", true, [](const Config& /*config*/) {
    return [](Numbers scores, Numbers targets) { return (scores - targets).abs(); };
  });
  add("SmoothL1Loss", true, read_smooth_l1_loss);
}

}  // namespace hookline
