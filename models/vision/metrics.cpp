#include <algorithm>

#include <ATen/ATen.h>

#include <hookline/core/metric.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>

namespace hookline {
namespace {

/// Top-k accuracy in percent, under the names `prefix` + k, or for a single k under `name`.
class Accuracy final : public StatefulMetric {
 public:
  explicit Accuracy(const Config& config)
      : topk_(read_topk(config, {1, 5})),
        prefix_(config.get<std::string>("prefix", "accuracy_top-")),
        name_(config.get_optional<std::string>("name")),
        threshold_(config.get_optional<double>("thrs")) {
    config.require(!name_ || topk_.size() == 1, "name",
                   "is for one score; give topk one number, or set prefix instead");
  }

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& predictions = outputs.begin()->second;
    const at::Tensor classes = class_indices(batch.at("labels"), predictions);
    std::vector<at::Tensor> hits;
    hits.reserve(topk_.size());
    for (const int64_t k : topk_) hits.push_back(count_top_k(predictions, classes, k, threshold_));
    hits_ = hits_.defined() ? hits_ + at::stack(hits) : at::stack(hits);
    samples_ += static_cast<double>(classes.numel());
  }

  Value take_state() override {
    return Dict{{"hits", hits_.defined() ? std::exchange(hits_, {}).cpu() : at::zeros(std::ssize(topk_))},
                {"samples", std::exchange(samples_, 0)}};
  }

  Scalars compute_metrics(const List& states) const override {
    at::Tensor hits = at::zeros(std::ssize(topk_), at::kDouble);
    double samples = 0;
    for (const Value& state : states) {
      hits += state.at("hits").tensor();
      samples += state.at("samples").real();
    }
    Scalars scores;
    for (int64_t i = 0; i < hits.numel(); ++i)
      scores.set(name_.value_or(concat(prefix_, topk_[i])), 100 * hits[i].item<double>() / samples);
    return scores;
  }

 private:
  std::vector<int64_t> topk_;
  std::string prefix_;
  std::optional<std::string> name_;
  std::optional<double> threshold_;
  /// For each k, on the device.
  at::Tensor hits_;
  double samples_ = 0;
};

/// Precision, recall and F1 in percent, and the count of samples: averaged over the classes, of all classes together,
/// or for each class. A sample whose best score is not above `thrs` counts as predicting nothing.
class SingleLabelMetric final : public StatefulMetric {
 public:
  explicit SingleLabelMetric(const Config& config)
      : items_(config.get<std::vector<std::string>>("items", {"precision", "recall", "f1-score"})),
        average_(config.get<Value>("average", "macro").is_null()
                     ? "none"
                     : config.choice("average", {"macro", "micro", "none"})),
        prefix_(config.get<std::string>("prefix", "")),
        threshold_(config.get_optional<double>("thrs").value_or(-INFINITY)),
        classes_(config.get_optional<int64_t>("num_classes")) {
    const std::vector<std::string> known{"precision", "recall", "f1-score", "f1_score", "support"};
    for (const std::string& item : items_)
      config.require(std::ranges::count(known, item) > 0, "items", suggest(item, known));
    // As upstream orders them, since `save_best="auto"` takes the first.
    std::ranges::sort(items_, {}, [&](const std::string& item) { return std::ranges::find(known, item); });
  }

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& predictions = outputs.begin()->second;
    const int64_t classes = predictions.size(-1);
    if (classes != classes_.value_or(classes))
      throw Error(concat("the metric's num_classes is not the model's ", classes, "; remove it"));
    const at::Tensor truth = class_indices(batch.at("labels"), predictions);
    const auto [score, guess] = predictions.max(1);
    // Not by bincount, for which the host would wait.
    const auto count = [&](const at::Tensor& labels, const at::Tensor& counted) {
      return at::zeros({classes}, labels.options()).index_add_(0, labels, counted.to(at::kLong));
    };
    const at::Tensor counts = at::stack({count(truth, at::ones_like(truth)), count(guess, score > threshold_),
                                         count(guess, (score > threshold_) & (guess == truth))});
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

  Value take_state() override { return std::exchange(counts_, {}); }

  Scalars compute_metrics(const List& states) const override {
    at::Tensor counts = at::zeros({3, 1}, at::kDouble);
    for (const Value& state : states) counts = state.is_null() ? counts : counts + state.tensor();
    if (average_ == "micro") counts = counts.sum(1, /*keepdim=*/true);
    const at::Tensor precision = 100 * counts[2] / counts[1].clamp_min(1);
    const at::Tensor recall = 100 * counts[2] / counts[0].clamp_min(1);
    const at::Tensor f1 = 200 * counts[2] / (counts[0] + counts[1]).clamp_min(1);
    Scalars scores;
    for (const std::string& item : items_) {
      const at::Tensor values = item == "precision" ? precision
                                : item == "recall"  ? recall
                                : item == "support" ? counts[0]
                                                    : f1;
      if (average_ != "none") {
        scores.set(concat(prefix_, item, average_ == "micro" ? "_micro" : ""),
                   (item == "support" ? values.sum() : values.mean()).item<double>());
        continue;
      }
      for (int64_t label = 0; label < values.numel(); ++label)
        scores.set(concat(prefix_, item, "_classwise_", label), values[label].item<double>());
    }
    return scores;
  }

 private:
  std::vector<std::string> items_;
  std::string average_;
  std::string prefix_;
  double threshold_;
  std::optional<int64_t> classes_;
  /// For each class: its samples, its predictions, and the right ones among those.
  at::Tensor counts_;
};

}  // namespace

void add_metrics(Registry<Metric>& registry) {
  registry.add<Accuracy>("Accuracy");
  registry.add<SingleLabelMetric>("SingleLabelMetric");
}

}  // namespace hookline
