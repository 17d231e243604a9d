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

}  // namespace

void add_losses(Registry<Loss>& registry) {
  registry.add<CrossEntropyLoss>("CrossEntropyLoss");
  registry.add<LabelSmoothLoss>("LabelSmoothLoss");
}

}  // namespace hookline
