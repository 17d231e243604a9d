// Components that make life hard for a strategy, and hooks that make one rank misbehave.

#include <csignal>
#include <thread>

#include <torch/nn/modules.h>

#include <hookline/core/block.h>
#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/optim/optimizer.h>
#include <hookline/runner/hook.h>
#include <hookline/runner/outputs.h>

namespace {

using namespace hookline;
namespace nn = torch::nn;

/// Has weights that are channels-last, sparse, tied between blocks, frozen, unused and of one element, and blocks that
/// are nested, run twice, and skipped on the ranks whose samples do not need them.
struct Awkward : Model {
  explicit Awkward(const Config& config) {
    if (config.get("grows_with_rank", false) && std::string_view(std::getenv("RANK")) != "0") {
      register_parameter("extra", at::zeros({2}));
    }
    frozen->weight.set_requires_grad(false);
    tied = register_module("tied", std::make_shared<nn::Module>())->register_parameter("weight", twice->weight);
    stem = mark_block(*this, {conv->weight, norm->weight, norm->bias, frozen->weight, frozen->bias});
    inner = mark_block(*this, norm->parameters());
    repeated = mark_block(*this, twice->parameters());
    optional = mark_block(*this, rare->parameters());
    last = mark_block(*this, {tied, head->weight, head->bias});
  }

  at::Tensor predict(const Batch& batch) override {
    const at::Tensor& inputs = batch.at("inputs");
    at::Tensor x;
    {
      const BlockScope scope(*stem);
      x = conv(inputs.view({-1, 2, 3, 1}));
      {
        const BlockScope nested(*inner);
        x = norm(x);
      }
      x = frozen(x.flatten(1).tanh()) + table((inputs.select(1, 0) > 0).to(at::kLong)) * gain;
    }
    for (int round = 0; round < 2; ++round) {
      const BlockScope scope(*repeated);
      x = twice(x).tanh();
    }
    if (const at::Tensor is_rare = inputs.slice(1, 1, 2) > 1.5; is_rare.any().item<bool>()) {
      const BlockScope scope(*optional);
      x = x + is_rare * rare(x);
    }
    const BlockScope scope(*last);
    return head(at::linear(x, tied));
  }

  Losses loss(const Batch& batch) override {
    return {{"loss", at::cross_entropy_loss(predict(batch), batch.at("labels"))}};
  }

  bool prefers_channels_last() const override { return true; }

  at::Tensor gain = register_parameter("gain", at::ones({1}));
  at::Tensor unused = register_parameter("unused", at::ones({5}));
  nn::Embedding table = register_module("table", nn::Embedding(nn::EmbeddingOptions(2, 7).sparse(true)));
  nn::Conv2d conv = register_module("conv", nn::Conv2d(nn::Conv2dOptions(2, 5, {2, 1}).bias(false)));
  nn::BatchNorm2d norm = register_module("norm", nn::BatchNorm2d(5));
  nn::Linear frozen = register_module("frozen", nn::Linear(10, 7));
  nn::Linear twice = register_module("twice", nn::Linear(7, 7));
  nn::Linear rare = register_module("rare", nn::Linear(7, 7));
  nn::Linear head = register_module("head", nn::Linear(7, 3));
  at::Tensor tied;
  std::shared_ptr<Block> stem, inner, repeated, optional, last;
};

/// Its forward pass writes to its parameters in each way that people do.
struct Momentum : Model {
  explicit Momentum(const Config& config) : tracks_clamp(config.get("tracks_clamp", false)) {}

  Losses loss(const Batch& batch) override {
    {
      const c10::NoGradGuard no_grad;
      (tracks_clamp ? weight : weight.data()).clamp_(-0.2, 0.2);
      follower.data().lerp_(weight, 0.5);
      tracked.lerp_(weight, 0.25);
      rebound.set_data(rebound * 0.5 + weight * 0.5);
    }
    return {{"loss", at::cross_entropy_loss(batch.at("inputs").matmul(weight), batch.at("labels"))}};
  }

  bool tracks_clamp;
  at::Tensor weight = register_parameter("weight", at::zeros({6, 3}));
  at::Tensor follower = register_parameter("follower", at::zeros({6, 3}), /*requires_grad=*/false);
  at::Tensor tracked = register_parameter("tracked", at::zeros({6, 3}));
  at::Tensor rebound = register_parameter("rebound", at::zeros({6, 3}));
};

/// Wrong on a flat shard.
struct RowWise : Optimizer {
  explicit RowWise(const Config& config) : Optimizer({{"lr", config.get<double>("lr")}}) {}

  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) override {
    const at::Tensor mean = state.buffer("mean").lerp_(grad, 0.5);
    weight.sub_(mean / (mean.square().sum(-1, /*keepdim=*/true).sqrt() + 0.1), group.lr());
  }
};

/// Its score changes if a sample is missing, repeated or out of order.
struct Fingerprint : Metric {
  void add(const at::Tensor& predictions, const Batch& batch) override {
    for (int64_t row = 0; row < predictions.size(0); ++row) sum += ++count * batch.at("inputs")[row][0].item<double>();
  }

  Scalars finish() override { return {{"count", std::exchange(count, 0)}, {"fingerprint", std::exchange(sum, 0)}}; }

  double count = 0;
  double sum = 0;
};

/// Uses whole weights and gradients, and keeps an average of the weights and a sum that differs between ranks.
struct Meddler : Hook {
  explicit Meddler(const Config& config) : gathers(config.get("gathers", true)) {}

  void on_register(Runner& runner) override { parameters = &runner.parameters(); }

  void before_backward(Runner& runner) override {
    if (gathers) runner.strategy().gather_parameters();
    runner.add_loss("loss_penalty", parameters->at("layers.1.weight").value.to(at::kFloat).square().mean());
  }

  void before_optimizer_step(Runner& runner) override {
    const at::Tensor gradient = runner.gradient("layers.0.weight");
    gradient.sub_(gradient.mean(1, /*keepdim=*/true));
  }

  void after_train_iter(Runner& runner) override {
    own_losses += runner.loss();
    runner.log_buffer().set("own_losses", own_losses);
    const at::Tensor weight = parameters->at("layers.0.weight").weight().detach().to(at::kFloat);
    average = average.defined() ? average.to(weight.device()).lerp(weight, 0.1) : weight.clone();
  }

  void serialize(State& state) override {
    const Parameter& row = parameters->at("layers.0.weight");
    at::Tensor saved = row.for_saving(average);
    state("average", saved)("own_losses", own_losses);
    if (state.is_loading()) average = row.local_shard(saved);
  }

  bool gathers;
  ParameterTable* parameters = nullptr;
  at::Tensor average;
  double own_losses = 0;
};

/// An optimizer hook that knows nothing of ranks.
struct PlainStep : Hook {
  void after_train_iter(Runner& runner) override {
    runner.optimizer().zero_grad();
    runner.outputs().loss.backward();
    runner.optimizer().step();
  }
};

/// Acts on the last rank or a named one, in one iteration.
struct Mishap : Hook {
  explicit Mishap(const Config& config)
      : what(config.get<std::string>("what")), rank(config.get_optional<int>("rank")), iter(config.get("iter", 3)) {}

  bool is_due(const Runner& runner, const char* kind) const {
    return what == kind && runner.iter() == iter && runner.rank() == rank.value_or(runner.world_size() - 1);
  }

  void before_train_iter(Runner& runner) override {
    if (is_due(runner, "throw")) throw Error("out of tea");
    if (is_due(runner, "die")) std::raise(SIGKILL);
    if (is_due(runner, "freeze")) std::raise(SIGSTOP);
    if (is_due(runner, "terminate")) std::raise(SIGTERM);
    if (is_due(runner, "stall")) std::this_thread::sleep_for(std::chrono::hours(1));
    if (is_due(runner, "stop")) runner.request_stop("enough");
    if (is_due(runner, "save")) runner.request_checkpoint({.file = "asked.pth"});
    if (is_due(runner, "nan_input")) runner.batch().at("inputs")[0].fill_(NAN);
  }

  void after_train_iter(Runner& runner) override {
    if (is_due(runner, "throw_after_update")) throw Error("out of tea");
  }

  void after_val_iter(Runner& runner) override {
    if (what == "throw_in_validation" && runner.rank() == rank) throw Error("out of tea");
  }

  void before_backward(Runner& runner) override {
    // The root of 0 is finite, and its gradient is not.
    if (is_due(runner, "nan_gradient")) runner.add_loss("loss_root", (runner.outputs().loss * 0).sqrt());
  }

  void before_optimizer_step(Runner& runner) override {
    if (is_due(runner, "nan_after_reduction")) runner.parameters().at("layers.0.weight").grad().fill_(NAN);
  }

  std::string what;
  std::optional<int> rank;
  int iter;
};

}  // namespace

HOOKLINE_PLUGIN(registry) {
  registry.models.add<Awkward>("Awkward");
  registry.models.add<Momentum>("Momentum");
  registry.optimizers.add<RowWise>("RowWise");
  registry.metrics.add<Fingerprint>("Fingerprint");
  registry.hooks.add<Meddler>("Meddler");
  registry.hooks.add<PlainStep>("PlainStep");
  registry.hooks.add<Mishap>("Mishap");
}
