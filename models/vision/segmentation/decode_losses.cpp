#include <cfloat>

#include <hookline/core/device_copies.h>
#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/formats/byte_reader.h>
#include <hookline/formats/npy.h>
#include <hookline/models/builtins.h>
#include <hookline/models/options.h>
#include <hookline/models/vision/segmentation/hard_pixels.h>

namespace hookline {
namespace {

/// `class_weight`: a list, or a .npy or .json file that has one.
class ClassWeights {
 public:
  explicit ClassWeights(const Config& config) : place_(config.locate("class_weight")) {
    if (!config.peek().get("class_weight").is(Value::Kind::text)) {
      if (const auto listed = config.get<std::vector<float>>("class_weight", {}); !listed.empty())
        weights_ = at::tensor(listed);
      return;
    }
    const std::string file = get_path(config, "class_weight");
    config.require(file.ends_with(".npy") || file.ends_with(".json"), "class_weight",
                   "must be a list, or a .npy or .json file");
    try {
      weights_ = file.ends_with(".npy")
                     ? read_npy(file).to(at::kFloat).flatten()
                     : at::tensor(Config::from(parse_json(read_bytes(file, 1U << 20U)), file).as<std::vector<float>>());
    } catch (const Error& error) {
      place_.fail(error.what());
    }
  }

  /// Undefined without any.
  at::Tensor beside(const at::Tensor& logits) const {
    if (!weights_.defined()) return {};
    if (weights_.numel() != logits.size(1))
      place_.fail("has ", weights_.numel(), " numbers and the head has ", logits.size(1),
                  " outputs; give one for each");
    return upload(weights_.to(logits.scalar_type()), logits.device());
  }

 private:
  at::Tensor weights_;
  Location place_;
};

/// N x C x H x W. One logit stands for the second class.
at::Tensor one_hot_maps(const at::Tensor& labels, const at::Tensor& logits) {
  const int64_t first = logits.size(1) == 1 ? 1 : 0;
  return (labels.unsqueeze(1) == at::arange(first, first + logits.size(1), labels.options()).view({-1, 1, 1}))
      .to(logits.scalar_type());
}

at::Tensor softmax_losses(const at::Tensor& logits, const PixelTargets& targets, const at::Tensor& class_weights) {
  constexpr int64_t kIgnored = -100;
  return at::cross_entropy_loss(logits, at::where(targets.is_valid, targets.labels, kIgnored), class_weights,
                                at::Reduction::None, kIgnored);
}

/// As upstream, ignored pixels count in the mean unless `avg_non_ignore` is set.
class PixelCrossEntropy final : public DecodeLoss {
 public:
  explicit PixelCrossEntropy(const Config& config)
      : DecodeLoss(config, "loss_ce"),
        class_weights_(config),
        uses_sigmoid_(config.get("use_sigmoid", false)),
        averages_valid_(config.get("avg_non_ignore", false)),
        averages_by_weight_(config.get("avg_by_class_weight", true)),
        is_sum_(config.choice("reduction", {"mean", "sum"}) == "sum") {}

  at::Tensor of_each_pixel(const at::Tensor& logits, const PixelTargets& targets) const override {
    const at::Tensor weights = class_weights_.beside(logits);
    if (!uses_sigmoid_) return softmax_losses(logits, targets, weights);
    return at::binary_cross_entropy_with_logits(logits, one_hot_maps(targets.labels, logits), {},
                                                weights.defined() ? weights.view({-1, 1, 1}) : weights,
                                                at::Reduction::None)
               .sum(1) *
           targets.is_valid;
  }

  at::Tensor compute(const at::Tensor& logits, const PixelTargets& targets) const override {
    const at::Tensor losses = of_each_pixel(logits, targets);
    at::Tensor sum = (targets.weights.defined() ? losses * targets.weights : losses).sum();
    if (is_sum_) return sum;
    if (const at::Tensor weights = class_weights_.beside(logits);
        weights.defined() && averages_by_weight_ && !uses_sigmoid_)
      return sum / ((weights.take(targets.labels * targets.is_valid) * targets.is_valid).sum() + FLT_EPSILON);
    const int64_t each = uses_sigmoid_ ? logits.size(1) : 1;
    return averages_valid_ ? sum / (targets.is_valid.sum() * each + FLT_EPSILON)
                           : sum / (targets.labels.numel() * each);
  }

 private:
  ClassWeights class_weights_;
  bool uses_sigmoid_;
  bool averages_valid_;
  bool averages_by_weight_;
  bool is_sum_;
};

/// The mean over the pixels whose class is unlikely.
class OhemCrossEntropy final : public DecodeLoss {
 public:
  explicit OhemCrossEntropy(const Config& config)
      : DecodeLoss(config, "loss_ohem"),
        class_weights_(config),
        threshold_(config.get("thres", 0.7)),
        least_(read_count(config, "min_kept", 100'000, /*most=*/INT32_MAX)),
        ignored_(config.get("ignore_label", 255)) {}

  at::Tensor compute(const at::Tensor& logits, const PixelTargets& given) const override {
    const PixelTargets targets{given.labels, given.is_valid & (given.labels != ignored_)};
    const at::Tensor is_hard = unlikely_pixels(logits, targets, threshold_, least_);
    return (softmax_losses(logits, targets, class_weights_.beside(logits)) * is_hard).sum() /
           is_hard.sum().clamp_min(1);
  }

 private:
  ClassWeights class_weights_;
  double threshold_;
  int64_t least_;
  int64_t ignored_;
};

/// One minus the Dice coefficient of each image (Milletari et al., 2016). MMSegmentation 1.x takes one coefficient of
/// all classes together, and 0.x, here `per_class`, the mean of one for each. Their treatment of ignored pixels is
/// kept.
class DiceLoss final : public DecodeLoss {
 public:
  explicit DiceLoss(const Config& config)
      : DecodeLoss(config, "loss_dice"),
        is_per_class_(config.get("per_class", false)),
        ignored_(config.get<Value>("ignore_index", 255).is_null() ? -1 : config.get<int64_t>("ignore_index", 255)),
        is_sum_(config.choice("reduction", {"mean", "sum"}) == "sum") {
    if (is_per_class_ || config.is_probe()) {
      class_weights_.emplace(config);
      smoothing_ = read_number(config, "smooth", 1.0);
      exponent_ = read_number(config, "exponent", 2.0);
    }
    if (is_per_class_) return;
    uses_sigmoid_ = config.get("use_sigmoid", true);
    activates_ = config.get("activate", true);
    exponent_ = config.get("naive_dice", false) ? 1 : 2;
    smoothing_ = read_number(config, "eps", 1e-3);
  }

  at::Tensor compute(const at::Tensor& logits, const PixelTargets& targets) const override {
    // A class that is ignored is left out.
    const at::Tensor is_counted = at::arange(logits.size(1), targets.labels.options()) != ignored_;
    if (is_per_class_) return per_class(logits, targets.labels, is_counted);
    const at::Tensor predicted = !activates_          ? logits
                                 : uses_sigmoid_      ? logits.sigmoid()
                                 : logits.size(1) > 1 ? logits.softmax(1)
                                                      : logits;
    const at::Tensor truth = one_hot_maps(targets.labels, logits);
    const auto total = [&](const at::Tensor& maps) { return (maps.sum({2, 3}) * is_counted).sum(1); };
    const at::Tensor overlap = 2 * total(predicted * truth);
    const at::Tensor sizes = total(predicted.pow(exponent_) + truth);
    const at::Tensor losses =
        1 - (exponent_ == 1 ? (overlap + smoothing_) / (sizes + smoothing_) : overlap / (sizes + 2 * smoothing_));
    return is_sum_ ? losses.sum() : losses.mean();
  }

 private:
  /// As upstream, the reduction does not reach the images: it acts on their mean.
  at::Tensor per_class(const at::Tensor& logits, const at::Tensor& labels, const at::Tensor& is_counted) const {
    const bool is_binary = logits.size(1) == 1;
    const at::Tensor predicted = is_binary ? logits.sigmoid() : logits.softmax(1);
    const at::Tensor truth = one_hot_maps(is_binary ? labels : labels.clamp(0, logits.size(1) - 1), logits);
    const at::Tensor overlap = 2 * (predicted * truth * (labels != ignored_).unsqueeze(1)).sum({2, 3});
    const at::Tensor losses =
        (1 - (overlap + smoothing_) / ((predicted.pow(exponent_) + truth).sum({2, 3}) + smoothing_)).mean(0) *
        is_counted;
    const at::Tensor weights = class_weights_ ? class_weights_->beside(logits) : at::Tensor();
    return (weights.defined() ? losses * weights : losses).mean();
  }

  bool is_per_class_;
  int64_t ignored_;
  bool is_sum_;
  std::optional<ClassWeights> class_weights_;
  double smoothing_ = 0;
  double exponent_ = 2;
  bool uses_sigmoid_ = false;
  bool activates_ = true;
};

}  // namespace

void add_decode_losses(Registry<DecodeLoss>& registry) {
  registry.add<PixelCrossEntropy>("CrossEntropyLoss");
  registry.add<OhemCrossEntropy>("OhemCrossEntropy");
  registry.add<DiceLoss>("DiceLoss");
}

}  // namespace hookline
