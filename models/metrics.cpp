#include <hookline/core/metric.h>
#include <hookline/models/builtins.h>
#include <hookline/models/labels.h>

namespace hookline {
namespace {

/// Top-k accuracy in percent, under the names `prefix` + k.
class Accuracy final : public Metric {
 public:
  explicit Accuracy(const Config& config)
      : topk_(read_topk(config, {1, 5})),
        prefix_(config.get<std::string>("prefix", "accuracy_top-")),
        hits_(topk_.size()) {}

  void add(const at::Tensor& predictions, const Batch& batch) override {
    const at::Tensor classes = class_indices(batch.at("labels"), predictions);
    for (size_t i = 0; i < topk_.size(); ++i) hits_[i] += count_top_k(predictions, classes, topk_[i]).item<double>();
    samples_ += static_cast<double>(classes.numel());
  }

  bool needs(std::string_view field) const override { return field == "labels"; }

  Scalars finish() override {
    Scalars scores;
    for (size_t i = 0; i < topk_.size(); ++i)
      scores.set(concat(prefix_, topk_[i]), 100 * std::exchange(hits_[i], 0) / samples_);
    samples_ = 0;
    return scores;
  }

 private:
  std::vector<int64_t> topk_;
  std::string prefix_;
  std::vector<double> hits_;
  double samples_ = 0;
};

}  // namespace

void add_accuracy(Registry<Metric>& registry) { registry.add<Accuracy>("Accuracy"); }

}  // namespace hookline
