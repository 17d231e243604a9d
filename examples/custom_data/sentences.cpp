// Samples of unequal length: a collate function that pads them, samplers, a loss that is a mean over tokens, and a
// metric that sums up on each rank. The task is to predict the next token of a sentence that counts upwards.

#include <numeric>

#include <torch/torch.h>

#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/core/registries.h>
#include <hookline/data/collate_fn.h>
#include <hookline/data/sampler.h>

namespace {

using hookline::Batch;
using hookline::Config;
using hookline::Dataset;
using hookline::Indices;

constexpr int64_t kVocabulary = 16;
constexpr int64_t kIgnored = -100;  // As cross_entropy has it.

class Sentences : public Dataset {
 public:
  explicit Sentences(const Config& cfg) : lengths_(cfg.get<std::vector<int64_t>>("lengths")) {}

  int64_t size() const override { return std::ssize(lengths_); }
  int64_t length(int64_t index) const { return lengths_[index]; }

  hookline::Sample get(int64_t index, hookline::Random& /*random*/) const override {
    const torch::Tensor tokens = torch::arange(length(index)) + index;
    return {{"tokens", tokens % kVocabulary}, {"targets", (tokens + 1) % kVocabulary}};
  }

 private:
  std::vector<int64_t> lengths_;
};

class PadCollate : public hookline::CollateFn {
 public:
  Batch collate(std::vector<hookline::Sample> samples) const override {
    Batch batch;
    for (const auto& [name, fill] : {std::pair<const char*, int64_t>{"tokens", 0}, {"targets", kIgnored}}) {
      std::vector<torch::Tensor> sequences;
      sequences.reserve(samples.size());
      for (const hookline::Sample& sample : samples) sequences.push_back(sample.at(name));
      batch.set(name, torch::pad_sequence(sequences, /*batch_first=*/true, static_cast<double>(fill)));
    }
    return batch;
  }
};

/// Draws with replacement, by the given `weights`, or else the short sentences more often.
class WeightedSampler : public hookline::Sampler {
 public:
  explicit WeightedSampler(const Config& cfg)
      : count_(cfg.get<int64_t>("num_samples")), weights_(cfg.get<std::vector<double>>("weights", {})) {}

  int64_t size(const Dataset& /*dataset*/) const override { return count_; }

  Indices indices(const Dataset& dataset, uint64_t seed, int64_t epoch) const override {
    std::vector<double> ends = weights_;
    for (int64_t index = 0; index < dataset.size() && weights_.empty(); ++index)
      ends.push_back(1 / std::sqrt(1 + dynamic_cast<const Sentences&>(dataset).length(index)));
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    hookline::Random random(seed, epoch, 0);
    Indices drawn(count_);
    for (int64_t& index : drawn) index = std::ranges::upper_bound(ends, random.uniform() * ends.back()) - ends.begin();
    return drawn;
  }

 private:
  int64_t count_;
  std::vector<double> weights_;
};

/// Sentences of like length need little padding.
class SortByLength : public hookline::BatchSampler {
 public:
  std::vector<Indices> batches(const Dataset& dataset, const Indices& indices, int64_t batch_size,
                               bool drop_last) const override {
    Indices sorted = indices;
    std::ranges::stable_sort(sorted, {}, [&](int64_t i) { return dynamic_cast<const Sentences&>(dataset).length(i); });
    std::vector<Indices> groups(size(std::ssize(sorted), batch_size, drop_last));
    for (size_t i = 0; i < sorted.size() && i / batch_size < groups.size(); ++i)
      groups[i / batch_size].push_back(sorted[i]);
    return groups;
  }
};

class NextToken : public hookline::Model {
 public:
  torch::Tensor predict(const Batch& batch) override { return head_(embedding_(batch.at("tokens"))); }

  // With its weight, a batch of 100 tokens counts ten times as much as one of 10, under accumulation and across ranks.
  hookline::LossOutputs loss_and_outputs(const Batch& batch) override {
    const torch::Tensor targets = batch.at("targets").flatten();
    return {.losses = {{"loss", torch::cross_entropy_loss(predict(batch).flatten(0, 1), targets)}},
            .weight = targets.ne(kIgnored).sum()};
  }

 private:
  torch::nn::Embedding embedding_ = register_module("embedding", torch::nn::Embedding(kVocabulary, 8));
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(8, kVocabulary));
};

class Perplexity : public hookline::StatefulMetric {
 public:
  void process(const hookline::TensorMap& predictions, const Batch& batch) override {
    const torch::Tensor targets = batch.at("targets").flatten();
    const torch::Tensor logits = predictions.at("predictions").flatten(0, 1);
    surprise_ += torch::cross_entropy_loss(logits, targets, {}, at::Reduction::Sum).item<double>();
    tokens_ += targets.ne(kIgnored).sum().item<int64_t>();
  }

  hookline::Value take_state() override {
    return hookline::Dict{{"surprise", std::exchange(surprise_, 0)}, {"tokens", std::exchange(tokens_, 0)}};
  }

  hookline::Scalars compute_metrics(const hookline::List& states) const override {
    double surprise = 0;
    double tokens = 0;
    for (const hookline::Value& state : states) {
      surprise += state.at("surprise").real();
      tokens += state.at("tokens").real();
    }
    return {{"perplexity", std::exp(surprise / tokens)}, {"tokens", tokens}};
  }

 private:
  double surprise_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.datasets.add<Sentences>("Sentences");
  registry.collate_fns.add<PadCollate>("PadCollate");
  registry.samplers.add<WeightedSampler>("WeightedSampler");
  registry.batch_samplers.add<SortByLength>("SortByLength");
  registry.models.add<NextToken>("NextToken");
  registry.metrics.add<Perplexity>("Perplexity");
}
