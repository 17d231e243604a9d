#include <hookline/core/log.h>
#include <hookline/core/metric.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>
#include <hookline/models/vision/class_table.h>

namespace hookline {
namespace {

/// The pixels' accuracy, and the means of each class's IoU, Dice coefficient or F-score, rounded as upstream's. A class
/// that is neither in the masks nor predicted is left out of a mean.
class IouMetric final : public StatefulMetric {
 public:
  explicit IouMetric(const Config& config)
      : kinds_(config.get<std::vector<std::string>>("iou_metrics", {"mIoU"})),
        ignored_(config.get<int64_t>("ignore_index", 255)),
        for_nan_(config.get_optional<double>("nan_to_num")),
        beta_(config.get("beta", 1.0)),
        prefix_(config.get<std::string>("prefix", "")),
        is_in_percent_(config.get("percent", true)),
        is_classwise_(config.get("classwise", false)) {
    const std::vector<std::string> known{"mIoU", "mDice", "mFscore"};
    for (const std::string& kind : kinds_)
      config.require(std::ranges::count(known, kind) > 0, "iou_metrics", suggest(kind, known));
  }

  void set_class_names(const std::vector<std::string>& names) override { names_ = names; }

  /// It takes a label for each pixel, which is -1 for none, or N x C x H x W scores.
  void process(const TensorMap& outputs, const Batch& batch) override {
    const at::Tensor& given = outputs.begin()->second;
    if (!batch.contains("labels"))
      throw Error("IoUMetric needs masks; name their folder in the dataset, or use hookline predict");
    const at::Tensor& masks = field_of(batch, "labels");
    const at::Tensor predicted = given.dim() == 4 ? given.argmax(1) : given.to(at::kLong);
    if (predicted.dim() != 3 || masks.numel() != predicted.numel())
      throw Error(concat("IoUMetric got predictions of shape ", given.sizes(), " and masks of shape ", masks.sizes(),
                         "; it takes one of each for every pixel"));
    const at::Tensor* scores = given.dim() == 4 ? &given : outputs.find("logits");
    if (names_.empty() && scores == nullptr) throw Error("IoUMetric must know the classes; name them in the dataset");
    const int64_t classes = names_.empty() ? std::max<int64_t>(scores->size(1), 2) : std::ssize(names_);
    const at::Tensor labels = masks.reshape(predicted.sizes()).to(at::kLong);
    // As upstream, a label that is no class counts only against what is predicted there.
    const at::Tensor pairs = labels.clamp(0, classes) * (classes + 1) + predicted.clamp(0, classes);
    const at::Tensor matrix =
        count_labels(pairs, (classes + 1) * (classes + 1), (labels != ignored_) & (predicted >= 0))
            .view({classes + 1, -1});
    const at::Tensor counts = at::stack({matrix.diagonal(), matrix.sum(0), matrix.sum(1)}).narrow(1, 0, classes);
    counts_ = counts_.defined() ? counts_ + counts : counts;
  }

  Value take_state() override { return std::exchange(counts_, {}); }

  Scalars compute_metrics(const List& states) const override {
    at::Tensor counts = at::zeros({3, 1}, at::kDouble);
    for (const Value& state : states) counts = state.is_null() ? counts : counts + state.tensor();
    const auto rounded = [&](const at::Tensor& shares) {
      return (shares * 1e4).round() / (is_in_percent_ ? 1e2 : 1e4);
    };
    Scalars scores{{prefix_ + "aAcc", rounded(counts[0].sum() / counts[2].sum()).item<double>()}};
    OrderedMap<std::vector<double>> columns;
    for (const auto& [name, found] : shares_of(counts[0], counts[1], counts[2])) {
      const at::Tensor shares = for_nan_ ? found.nan_to_num(for_nan_) : found;
      scores.set(concat(prefix_, 'm', name), rounded(shares.nanmean()).item<double>());
      for (const at::Tensor& share : rounded(shares).unbind()) columns[name].push_back(share.item<double>());
    }
    log_info("Scores of each class:\n", format_class_table(names_, columns, is_in_percent_ ? 2 : 4));
    for (const auto& [name, values] : columns) {
      for (size_t label = 0; is_classwise_ && label < values.size(); ++label)
        scores.set(concat(prefix_, name, '.', label < names_.size() ? names_[label] : std::to_string(label)),
                   values[label]);
    }
    return scores;
  }

 private:
  TensorMap shares_of(const at::Tensor& right, const at::Tensor& predicted, const at::Tensor& present) const {
    const at::Tensor precision = right / predicted;
    const at::Tensor recall = right / present;
    TensorMap shares;
    for (const std::string& kind : kinds_) {
      if (kind == "mIoU") shares.set("IoU", right / (predicted + present - right));
      if (kind == "mDice") shares.set("Dice", 2 * right / (predicted + present));
      if (kind == "mFscore")
        shares.set("Fscore", (1 + beta_ * beta_) * precision * recall / (beta_ * beta_ * precision + recall));
      if (kind == "mFscore") shares.set("Precision", precision);
      shares.set(kind == "mFscore" ? "Recall" : "Acc", recall);
    }
    return shares;
  }

  std::vector<std::string> kinds_;
  int64_t ignored_;
  std::optional<double> for_nan_;
  double beta_;
  std::string prefix_;
  bool is_in_percent_;
  bool is_classwise_;
  std::vector<std::string> names_;
  /// For each class, the pixels that are right, those predicted, and those in the masks.
  at::Tensor counts_;
};

}  // namespace

void add_iou_metric(Registry<Metric>& registry) { registry.add<IouMetric>("IoUMetric"); }

}  // namespace hookline
