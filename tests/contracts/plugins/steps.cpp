// Users of the training step's contracts.

#include <torch/torch.h>

#include <hookline/core/block.h>
#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/data/collate_fn.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/runner/outputs.h>

namespace {

using namespace hookline;
namespace nn = torch::nn;

/// On the last rank, every other batch has the loss that `empty` says, or with "times_zero" the same with a graph.
class SometimesEmpty : public Model {
 public:
  explicit SometimesEmpty(const Config& config)
      : empty_(config.choice("empty", {"times_zero", "after_forward", "without_forward"})) {
    for (const char* name : {"first", "second"}) {
      layers_.emplace_back(register_module(name, nn::Sequential(nn::Linear(6, 6), nn::BatchNorm1d(6), nn::Tanh())));
      blocks_.push_back(mark_block(*this, layers_.back()->parameters()));
    }
  }

  Losses loss(const Batch& batch) override {
    const char* rank = std::getenv("RANK");
    const bool is_empty = ++calls_ % 2 == 0 && (rank == nullptr || rank == std::string("1"));
    at::Tensor x = batch.at("inputs");
    if (is_empty && empty_ == "without_forward") return {{"loss", at::zeros({}, x.options())}};
    for (size_t i = 0; i < layers_.size(); ++i) {
      const BlockScope scope(*blocks_[i]);
      x = layers_[i]->forward(x);
    }
    const at::Tensor loss = at::cross_entropy_loss(x, batch.at("labels"));
    if (!is_empty) return {{"loss", loss}};
    return {{"loss", empty_ == "times_zero" ? loss * 0 : at::zeros_like(loss)}};
  }

 private:
  std::string empty_;
  std::vector<nn::Sequential> layers_;
  std::vector<std::shared_ptr<Block>> blocks_;
  int calls_ = 0;
};

/// Knows nothing of precision. With a factor of 2 and no weight decay, it does what twice the rate does.
class Amplifier : public OptimizerHook {
 public:
  explicit Amplifier(const Config& config) : OptimizerHook(config), factor_(config.get<double>("factor")) {}

 protected:
  void backward(Runner& runner, double factor) override { OptimizerHook::backward(runner, factor * factor_); }

 private:
  double factor_;
};

/// Makes the update itself.
class OwnStep : public OptimizerHook {
 public:
  using OptimizerHook::OptimizerHook;

 protected:
  UpdateReport step(Runner& runner) override {
    const double scale = loss_scale().value_or(1);
    const UpdateResult result = own_.update({&runner.optimizer()}, {.loss_scale = scale, .world = &runner.world()});
    return {result.is_applied ? Skip::no : Skip::non_finite_gradient, result.grad_norm, scale};
  }

 private:
  Updater own_;
};

struct KeepsItsConfig : OptimizerHook {};

/// Logs how many collectives an MLP's passes have started at certain points.
class CountsCollectives : public OptimizerHook {
 public:
  using OptimizerHook::OptimizerHook;

  void before_run(Runner& runner) override {
    OptimizerHook::before_run(runner);
    for (const auto& [key, name] :
         {std::pair{"at_last_layer", "layers.2.weight"}, {"at_first_layer", "layers.0.weight"}})
      runner.parameters().at(name).value.register_hook(
          [this, &runner, label = key](const at::Tensor& /*gradient*/) { note(runner, label); });
    for (const std::shared_ptr<nn::Module>& module : runner.model().modules(/*include_self=*/false)) {
      auto* block = module->as<Block>();
      if (block == nullptr || !block->on_enter) continue;
      block->on_enter = [this, &runner, enter = block->on_enter] {
        enter();
        note(runner, "in_first_block");
      };
      break;
    }
  }

  void before_train_iter(Runner& runner) override {
    OptimizerHook::before_train_iter(runner);
    start_ = runner.world().collectives_started();
  }

 protected:
  void backward(Runner& runner, double factor) override {
    start_ = runner.world().collectives_started();
    OptimizerHook::backward(runner, factor);
    note(runner, "after_backward");
  }

 private:
  void note(Runner& runner, const char* key) const {
    runner.log_scalar(key, static_cast<double>(runner.world().collectives_started() - start_));
  }

  uint64_t start_ = 0;
};

/// Logs how many collectives the batches of an evaluation start.
class CountsValCollectives : public Hook {
  void before_val_iter(Runner& runner) override { start_ = runner.world().collectives_started(); }
  void after_val_iter(Runner& runner) override {
    runner.log_scalar("collectives", static_cast<double>(runner.world().collectives_started() - start_));
  }

  uint64_t start_ = 0;
};

/// Updates in every third iteration, whatever the interval says.
class OwnPace : public OptimizerHook {
 public:
  using OptimizerHook::OptimizerHook;

 protected:
  bool should_update(Runner& runner) override { return every_n_iters(runner, 3); }
};

/// Joins the sentences end to end.
class PackCollate : public CollateFn {
  Batch collate(std::vector<Sample> samples) const override {
    std::vector<at::Tensor> tokens;
    std::vector<int64_t> lengths;
    lengths.reserve(samples.size());
    for (const Sample& sample : samples) lengths.push_back(tokens.emplace_back(sample.at("tokens")).numel());
    return {{"tokens", at::cat(tokens)}, {"lengths", at::tensor(lengths)}};
  }
};

/// The sum of the packed sentences' first tokens.
class FirstTokens : public Metric {
  void add(const at::Tensor& /*predictions*/, const Batch& batch) override {
    const at::Tensor& lengths = batch.at("lengths");
    sum_ += batch.at("tokens").take((lengths.cumsum(0) - lengths).masked_select(lengths > 0)).sum().item<double>();
  }
  Scalars finish() override { return {{"first_tokens", std::exchange(sum_, 0)}}; }

  double sum_ = 0;
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.models.add<SometimesEmpty>("SometimesEmpty");
  registry.hooks.add<Amplifier>("Amplifier");
  registry.hooks.add<OwnStep>("OwnStep");
  registry.collate_fns.add<PackCollate>("PackCollate");
  registry.metrics.add<FirstTokens>("FirstTokens");
  registry.hooks.add<OwnPace>("OwnPace");
  registry.hooks.add<KeepsItsConfig>("KeepsItsConfig");
  registry.hooks.add<CountsCollectives>("CountsCollectives");
  registry.hooks.add<CountsValCollectives>("CountsValCollectives");
}
