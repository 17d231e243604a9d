// One component of each kind, and hooks for the tests of the command.

#include <chrono>
#include <thread>

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/data/pipeline.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/schedule.h>
#include <hookline/runner/hook.h>

namespace {

using namespace hookline;

struct Ones : Dataset {
  Ones(const Config& config, const Registries& registries) : pipeline(config, registries) {}
  int64_t size() const override { return 4; }
  Sample get(int64_t /*index*/, Random& random) const override {
    Sample sample{{"x", at::full({}, 1.0)}};
    pipeline.apply(sample, random);
    return sample;
  }
  Pipeline pipeline;
};

struct Times : Transform {
  explicit Times(const Config& config) : factor(config.get<double>("factor")) {}
  void apply(Sample& sample, Random& /*random*/) const override { sample.at("x") = sample.at("x") * factor; }
  double factor;
};

struct Slope : Model {
  Losses loss(const Batch& batch) override { return {{"loss", predict(batch)}}; }
  at::Tensor predict(const Batch& batch) override { return batch.at("x") * slope; }
  at::Tensor slope = register_parameter("slope", at::zeros({}));
};

struct Descent : Optimizer {
  explicit Descent(const Config& config) : Optimizer({{"lr", config.get<double>("lr")}}) {}
  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& /*state*/,
              const ParamGroup& group) override {
    weight.sub_(grad, group.lr());
  }
};

struct Doubling : Schedule {
  double rate(double initial, const ScheduleContext& now) const override { return initial * std::pow(2, now.done); }
};

struct Smallest : Metric {
  void add(const at::Tensor& predictions, const Batch& /*batch*/) override { value = predictions.min().item<double>(); }
  Scalars finish() override { return {{"smallest", value}}; }
  double value = 0;
};

/// Announces an iteration, and then waits there for a file called "go", or throws.
struct Pause : Hook {
  explicit Pause(const Config& config) : iter(config.get<int>("iter")), throws(config.get("throws", false)) {}
  void before_train_iter(Runner& runner) override {
    if (runner.iter() != iter) return;
    log_info("paused");
    if (throws) at::zeros({2}).view({3});
    while (!std::filesystem::exists("go")) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  int iter;
  bool throws;
};

struct Stopwatch : Hook {
  void before_run(Runner& /*runner*/) override { log_info("the timer was replaced"); }
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.datasets.add<Ones>("Ones");
  registry.transforms.add<Times>("Times");
  registry.models.add<Slope>("Slope");
  registry.optimizers.add<Descent>("Descent");
  registry.schedules.add<Doubling>("Doubling");
  registry.metrics.add<Smallest>("Smallest");
  registry.hooks.add<Pause>("Pause");
  registry.hooks.add<Stopwatch>("IterTimerHook", Replace::yes);
}
