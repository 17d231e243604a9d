// A dataset, a model and a metric of your own: forecasting the next value of a noisy wave with a GRU.

#include <random>

#include <torch/torch.h>

#include <hookline/core/dataset.h>
#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/core/registries.h>

namespace {

using hookline::Batch;
using hookline::Config;

class Waves : public hookline::Dataset {
 public:
  explicit Waves(const Config& cfg)
      : count_(cfg.get<int>("count")), length_(cfg.get("length", 16)), noise_(cfg.get("noise", 0.05)) {
    cfg.require(length_ >= 2, "length", "must be at least 2");
  }

  int64_t size() const override { return count_; }

  // All randomness comes from `random`, so the number of workers changes nothing and a resume is exact.
  hookline::Sample get(int64_t /*index*/, hookline::Random& random) const override {
    const double phase = 6.28 * random.uniform();
    const double step = 0.2 + 0.4 * random.uniform();
    std::normal_distribution<double> normal;
    std::vector<float> past(length_);
    for (int t = 0; t < length_; ++t)
      past[t] = static_cast<float>(std::sin(phase + step * t) + noise_ * normal(random));
    return {{"past", torch::tensor(past)}, {"target", torch::scalar_tensor(std::sin(phase + step * length_))}};
  }

 private:
  int count_;
  int length_;
  double noise_;
};

class Forecaster : public hookline::Model {
 public:
  // With a nested Options type, the model is built only once the whole config has been checked.
  struct Options {
    explicit Options(const Config& cfg) : width(cfg.get("width", 32)) {}
    int width;
  };

  explicit Forecaster(const Options& options)
      : gru_(register_module("gru", torch::nn::GRU(torch::nn::GRUOptions(1, options.width).batch_first(true)))),
        head_(register_module("head", torch::nn::Linear(options.width, 1))) {}

  torch::Tensor predict(const Batch& batch) override {
    const torch::Tensor last_state = std::get<1>(gru_(batch.at("past").unsqueeze(2)));
    return head_(last_state).flatten();
  }

  // Both are averaged and logged. Only the one with "loss" in its name is minimised.
  hookline::Losses loss(const Batch& batch) override {
    const torch::Tensor error = predict(batch) - batch.at("target");
    return {{"loss_mse", error.square()}, {"abs_error", error.abs()}};
  }

 private:
  torch::nn::GRU gru_;
  torch::nn::Linear head_;
};

class WorstError : public hookline::Metric {
 public:
  void add(const torch::Tensor& predictions, const Batch& batch) override {
    worst_ = std::max(worst_, (predictions - batch.at("target")).abs().max().item<double>());
  }

  hookline::Scalars finish() override { return {{"worst_error", std::exchange(worst_, 0)}}; }

 private:
  double worst_ = 0;
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.datasets.add<Waves>("Waves");
  registry.models.add<Forecaster>("Forecaster");
  registry.metrics.add<WorstError>("WorstError");
}
