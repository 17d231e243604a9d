#include <algorithm>
#include <map>

#include <ATen/ATen.h>

#include <hookline/core/log.h>
#include <hookline/core/metric.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/vision/class_table.h>

namespace hookline {
namespace {

/// Top-k accuracy in percent, under the names `prefix` + k, or for a single k under `name`. `suffix` follows either.
class Accuracy final : public StatefulMetric {
 public:
  explicit Accuracy(const Config& config)
      : topk_(read_topk(config, {1, 5})),
        prefix_(config.get<std::string>("prefix", "accuracy_top-")),
        name_(config.get_optional<std::string>("name")),
        suffix_(config.get<std::string>("suffix", "")),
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
      scores.set(name_.value_or(concat(prefix_, topk_[i])) + suffix_, 100 * hits[i].item<double>() / samples);
    return scores;
  }

 private:
  std::vector<int64_t> topk_;
  std::string prefix_;
  std::optional<std::string> name_;
  std::string suffix_;
  std::optional<double> threshold_;
  /// For each k, on the device.
  at::Tensor hits_;
  double samples_ = 0;
};

/// Precision, recall and F1 in percent, and the count of samples: averaged over the classes, of all classes together,
/// or for each class.
class PrecisionRecall : public StatefulMetric {
 public:
  Value take_state() override { return std::exchange(counts_, {}); }

  Scalars compute_metrics(const List& states) const override {
    at::Tensor counts = at::zeros({3, 1}, at::kDouble);
    for (const Value& state : states) counts = state.is_null() ? counts : counts + state.tensor();
    Scalars scores;
    for (const std::string& item : items_) {
      const bool is_mmcls = std::isupper(item.front()) != 0;
      const std::string average = !is_mmcls ? average_ : item.front() == 'C' ? "macro" : "micro";
      const at::Tensor values = values_of(item, average == "micro" ? counts.sum(1, /*keepdim=*/true) : counts);
      const std::string name = concat(prefix_, item, suffix_);
      if (average != "none") {
        scores.set(name + (average == "micro" && !is_mmcls ? "_micro" : ""),
                   (item == "support" ? values.sum() : values.mean()).item<double>());
        continue;
      }
      for (int64_t label = 0; label < values.numel(); ++label)
        scores.set(concat(name, "_classwise_", label), values[label].item<double>());
    }
    return scores;
  }

 protected:
  explicit PrecisionRecall(const Config& config)
      : items_(config.get<std::vector<std::string>>("items", {"precision", "recall", "f1-score"})),
        average_(config.get<Value>("average", "macro").is_null()
                     ? "none"
                     : config.choice("average", {"macro", "micro", "none"})),
        prefix_(config.get<std::string>("prefix", "")),
        suffix_(config.get<std::string>("suffix", "")) {
    // mmcls has the last six: by class, and overall.
    const std::vector<std::string> known{"precision", "recall", "f1-score", "f1_score", "support", "CP",
                                         "CR",        "CF1",    "OP",       "OR",       "OF1"};
    for (const std::string& item : items_)
      config.require(std::ranges::count(known, item) > 0, "items", suggest(item, known));
    // As upstream orders them, since `save_best="auto"` takes the first.
    std::ranges::sort(items_, {}, [&](const std::string& item) { return std::ranges::find(known, item); });
  }

  /// For each class: its samples, its predictions, and the right ones among those.
  void count(const at::Tensor& samples, const at::Tensor& predicted, const at::Tensor& right) {
    const at::Tensor counts = at::stack({samples, predicted, right});
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

 private:
  static at::Tensor values_of(const std::string& item, const at::Tensor& counts) {
    at::Tensor precision = 100 * counts[2] / counts[1].clamp_min(1);
    at::Tensor recall = 100 * counts[2] / counts[0].clamp_min(1);
    if (item == "precision" || item.ends_with('P')) return precision;
    if (item == "recall" || item.ends_with('R')) return recall;
    if (item == "CF1") return (2 / (1 / precision.mean() + 1 / recall.mean())).view(1);
    return item == "support" ? counts[0] : 200 * counts[2] / (counts[0] + counts[1]).clamp_min(1);
  }

  std::vector<std::string> items_;
  std::string average_;
  std::string prefix_;
  std::string suffix_;
  at::Tensor counts_;
};

void require_classes(const at::Tensor& predictions, std::optional<int64_t> classes) {
  if (classes.value_or(predictions.size(-1)) != predictions.size(-1))
    throw Error(concat("the metric's num_classes is not the model's ", predictions.size(-1), "; remove it"));
}

/// A sample whose best score is not above `thrs` counts as predicting nothing.
class SingleLabelMetric final : public PrecisionRecall {
 public:
  explicit SingleLabelMetric(const Config& config)
      : PrecisionRecall(config),
        threshold_(config.get_optional<double>("thrs").value_or(-INFINITY)),
        classes_(config.get_optional<int64_t>("num_classes")) {}

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& predictions = outputs.begin()->second;
    require_classes(predictions, classes_);
    const at::Tensor truth = class_indices(batch.at("labels"), predictions);
    const auto [score, guess] = predictions.max(1);
    const int64_t classes = predictions.size(-1);
    count(count_labels(truth, classes), count_labels(guess, classes, score > threshold_),
          count_labels(guess, classes, (score > threshold_) & (guess == truth)));
  }

 private:
  double threshold_;
  std::optional<int64_t> classes_;
};

/// A class counts as predicted from the score `thr` on, or else among the `topk` best. A label of -1 is left out, and
/// with `ignore_difficult` off it is negative.
class MultiLabelMetric final : public PrecisionRecall {
 public:
  explicit MultiLabelMetric(const Config& config)
      : PrecisionRecall(config),
        threshold_(config.get_optional<double>("thr")),
        most_(config.get_optional<int64_t>("topk")),
        ignores_difficult_(config.get("ignore_difficult", true)) {
    config.require(most_.value_or(1) >= 1, "topk", "must be at least 1");
    if (threshold_ && most_) config.locate("topk").warn("has no effect, here or upstream, as thr is set");
  }

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& scores = outputs.begin()->second;
    const at::Tensor labels = as_soft_labels(batch.at("labels"), scores);
    const at::Tensor predicted = scores >= threshold_.value_or(0.5);
    if (most_ && !threshold_)
      predicted.zero_().scatter_(1, std::get<1>(scores.topk(std::min(*most_, scores.size(1)))), true);
    if (ignores_difficult_) predicted.logical_and_(labels >= 0);
    count((labels >= 1).sum(0), predicted.sum(0), (predicted & (labels >= 1)).sum(0));
  }

 private:
  std::optional<double> threshold_;
  std::optional<int64_t> most_;
  bool ignores_difficult_;
};

/// The mean of the precisions at each positive sample, in percent. Labels of -1 are left out.
class AveragePrecision final : public StatefulMetric {
 public:
  explicit AveragePrecision(const Config& config)
      : is_classwise_(config.get<Value>("average", "macro").is_null() ||
                      config.choice("average", {"macro", "none"}) == "none"),
        prefix_(config.get<std::string>("prefix", "")) {}

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& scores = outputs.begin()->second;
    batches_.push_back(at::stack({scores.to(at::kFloat), as_soft_labels(batch.at("labels"), scores)}));
  }

  Value take_state() override { return batches_.empty() ? Value() : at::cat(std::exchange(batches_, {}), 1).cpu(); }

  Scalars compute_metrics(const List& states) const override {
    std::vector<at::Tensor> parts;
    for (const Value& state : states) {
      if (!state.is_null()) parts.push_back(state.tensor());
    }
    if (parts.empty()) return {};
    const at::Tensor all = at::cat(parts, 1);
    const at::Tensor labels = all[1].gather(0, all[0].argsort(/*stable=*/true, 0, /*descending=*/true));
    const at::Tensor is_positive = (labels == 1).to(at::kDouble);
    const at::Tensor precisions = is_positive.cumsum(0) / (labels >= 0).cumsum(0).clamp_min(1);
    const at::Tensor averages = 100 * (precisions * is_positive).sum(0) / is_positive.sum(0).clamp_min(1);
    if (!is_classwise_) return {{prefix_ + "mAP", averages.mean().item<double>()}};
    Scalars scores;
    for (int64_t label = 0; label < averages.numel(); ++label)
      scores.set(concat(prefix_, "AP_classwise_", label), averages[label].item<double>());
    return scores;
  }

 private:
  bool is_classwise_;
  std::string prefix_;
  /// The scores, and the labels.
  std::vector<at::Tensor> batches_;
};

/// Logs the matrix of a few classes as a table. Its scores are the largest cells, as `prefix` + "TRUE_PREDICTED".
class ConfusionMatrix final : public StatefulMetric {
 public:
  explicit ConfusionMatrix(const Config& config)
      : prefix_(config.get<std::string>("prefix", "confusion_matrix/")),
        classes_(config.get_optional<int64_t>("num_classes")) {}

  void set_class_names(const std::vector<std::string>& names) override { names_ = names; }

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& scores = outputs.begin()->second;
    require_classes(scores, classes_);
    pairs_.push_back(at::stack({class_indices(batch.at("labels"), scores), scores.argmax(1)}, 1));
  }

  Value take_state() override { return pairs_.empty() ? Value() : at::cat(std::exchange(pairs_, {})).cpu(); }

  Scalars compute_metrics(const List& states) const override {
    constexpr size_t kMostCells = 400;
    Cells cells;
    for (const Value& state : states) {
      if (state.is_null()) continue;
      const auto pairs = state.tensor().accessor<int64_t, 2>();
      for (int64_t row = 0; row < pairs.size(0); ++row) ++cells[{pairs[row][0], pairs[row][1]}];
    }
    log_matrix(cells);
    std::vector<std::pair<Cells::key_type, int64_t>> largest(cells.begin(), cells.end());
    std::ranges::stable_sort(largest, std::greater(), [](const auto& cell) { return cell.second; });
    largest.resize(std::min(largest.size(), kMostCells));
    std::ranges::sort(largest);
    Scalars scores;
    for (const auto& [place, count] : largest)
      scores.set(concat(prefix_, place.first, '_', place.second), static_cast<double>(count));
    return scores;
  }

 private:
  using Cells = std::map<std::pair<int64_t, int64_t>, int64_t>;

  void log_matrix(Cells cells) const {
    constexpr int64_t kMostShown = 20;
    int64_t classes = std::ssize(names_);
    for (const auto& [place, count] : cells) classes = std::max({classes, place.first + 1, place.second + 1});
    if (classes > kMostShown) return;
    OrderedMap<std::vector<double>> columns;
    for (int64_t predicted = 0; predicted < classes; ++predicted) {
      for (int64_t label = 0; label < classes; ++label)
        columns[std::to_string(predicted)].push_back(static_cast<double>(cells[{label, predicted}]));
    }
    log_info("Confusion matrix, with a column for each predicted label:\n", format_class_table(names_, columns, 0));
  }

  std::string prefix_;
  std::optional<int64_t> classes_;
  std::vector<std::string> names_;
  std::vector<at::Tensor> pairs_;
};

/// The mean absolute and squared errors, the root of the latter, and the mean of each output's R squared.
class RegressionMetric final : public StatefulMetric {
 public:
  explicit RegressionMetric(const Config& config)
      : items_(config.get<std::vector<std::string>>("items", {"mae", "mse", "rmse", "r2"})),
        prefix_(config.get<std::string>("prefix", "")) {
    const std::vector<std::string> known{"mae", "mse", "rmse", "r2"};
    for (const std::string& item : items_)
      config.require(std::ranges::count(known, item) > 0, "items", suggest(item, known));
  }

  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor values = outputs.begin()->second.reshape({count_samples(batch), -1});
    const at::Tensor targets = regression_targets(batch.at("labels"), values).to(at::kDouble);
    const at::Tensor errors = values - targets;
    const at::Tensor sums =
        at::stack({at::ones_like(errors), errors.abs(), errors.square(), targets, targets.square()}).sum(1);
    sums_ = sums_.defined() ? sums_ + sums : sums;
  }

  Value take_state() override { return std::exchange(sums_, {}); }

  Scalars compute_metrics(const List& states) const override {
    at::Tensor sums = at::zeros({5, 1}, at::kDouble);
    for (const Value& state : states) sums = state.is_null() ? sums : sums + state.tensor();
    const at::Tensor means = sums / sums[0];
    const auto squared = means[2].mean().item<double>();
    const Scalars all{{"mae", means[1].mean().item<double>()},
                      {"mse", squared},
                      {"rmse", std::sqrt(squared)},
                      {"r2", (1 - means[2] / (means[4] - means[3].square())).mean().item<double>()}};
    Scalars scores;
    for (const std::string& item : items_) scores.set(prefix_ + item, all.at(item));
    return scores;
  }

 private:
  std::vector<std::string> items_;
  std::string prefix_;
  /// For each output: the count, the absolute and the squared errors, the targets and their squares.
  at::Tensor sums_;
};

}  // namespace

void add_metrics(Registry<Metric>& registry) {
  registry.add<Accuracy>("Accuracy");
  registry.add<SingleLabelMetric>("SingleLabelMetric");
  registry.add<ConfusionMatrix>("ConfusionMatrix");
  registry.add<MultiLabelMetric>("MultiLabelMetric");
  registry.add<AveragePrecision>("AveragePrecision");
  registry.add<RegressionMetric>("RegressionMetric");
}

}  // namespace hookline
