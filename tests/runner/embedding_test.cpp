// The runner as a library, with LibTorch's own modules, optimizers and loaders.

#include <hookline/data/torch_loader.h>
#include <hookline/hooks/amp_optimizer_hook.h>
#include <hookline/hooks/checkpoint_hook.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/sgd.h>
#include <hookline/optim/torch_optimizer.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

namespace optim = torch::optim;
using MakeOptimizer = std::function<std::shared_ptr<optim::Optimizer>(const std::vector<at::Tensor>&)>;

struct Line : torch::data::Dataset<Line> {
  torch::data::Example<> get(size_t index) override {
    const at::Tensor x = at::full({1}, static_cast<float>(index) / 10);
    return {x, 2 * x + 1};
  }
  std::optional<size_t> size() const override { return 10; }
};

auto line_loader() {
  return torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
      Line().map(torch::data::transforms::Stack<>()), torch::data::DataLoaderOptions(4).workers(1));
}

torch::nn::Linear seeded_linear() {
  torch::manual_seed(0);
  return torch::nn::Linear(1, 1);
}

TensorMap train_embedded(const MakeOptimizer& make_optimizer, const char* level, const std::string& resume_from = "") {
  torch::nn::Linear linear = seeded_linear();
  const auto loss = [&](const Batch& batch) {
    return Losses{{"loss", at::mse_loss(linear(batch.at("inputs")), batch.at("labels"))}};
  };
  Runner runner(adapt_module(linear.ptr(), loss), {.length = RunLength::epochs(3), .work_dir = "run", .device = "cpu"});
  runner.register_hook(level == nullptr ? make<OptimizerHook>()
                                        : make<AMPFP16OptimizerHook>({{"opt_level", level}, {"loss_scale", 4}}));
  runner.add_optimizer(adapt_optimizer(make_optimizer(linear->parameters())));
  runner.register_hook(make<CheckpointHook>({{"by_epoch", false}, {"interval", 4}}));
  runner.on(Event::after_train_iter, 50, [](Runner& now) {
    if (now.iter() == 2) now.set_lr(0.05);
  });
  if (!resume_from.empty()) runner.resume(resume_from);
  runner.run(adapt_loader(line_loader()));
  return copy_weights(runner);
}

TensorMap train_by_hand(const MakeOptimizer& make_optimizer) {
  torch::nn::Linear linear = seeded_linear();
  const std::shared_ptr<optim::Optimizer> optimizer = make_optimizer(linear->parameters());
  for (int epoch = 0; epoch < 3; ++epoch) {
    const auto loader = line_loader();
    for (const auto& batch : *loader) {
      optimizer->step([&] {
        optimizer->zero_grad();
        const at::Tensor loss = at::mse_loss(linear(batch.data), batch.target);
        loss.backward();
        return loss;
      });
    }
    optimizer->param_groups().front().options().set_lr(0.05);
  }
  return {{"weight", linear->weight}, {"bias", linear->bias}};
}

using Embedding = Scratch;

TEST_F(Embedding, LibTorchsOptimizersTrainAsByHandAndResumeExactly) {
  for (const MakeOptimizer& make_optimizer :
       std::vector<MakeOptimizer>{[](const auto& tensors) {
                                    return std::make_shared<optim::SGD>(tensors, optim::SGDOptions(0.1).momentum(0.9));
                                  },
                                  [](const auto& tensors) { return std::make_shared<optim::AdamW>(tensors, 0.1); },
                                  [](const auto& tensors) { return std::make_shared<optim::Adagrad>(tensors, 0.1); }}) {
    for (const auto& [level, tolerance] : {std::pair{"O0", 0.0}, {"O2", 2e-3}}) {
      SCOPED_TRACE(level);
      const TensorMap straight = train_embedded(make_optimizer, level);
      EXPECT_LE(distance(straight, train_by_hand(make_optimizer)), tolerance);
      EXPECT_EQ(distance(train_embedded(make_optimizer, level, "run/iter_4.pth"), straight), 0);
    }
  }
}

TEST_F(Embedding, AnOptimizerThatNeedsAClosureGetsOne) {
  const MakeOptimizer lbfgs = [](const auto& tensors) {
    return std::make_shared<optim::LBFGS>(tensors, optim::LBFGSOptions(0.1).max_iter(3));
  };
  const TensorMap straight = train_embedded(lbfgs, nullptr);
  EXPECT_EQ(distance(straight, train_by_hand(lbfgs)), 0);
  EXPECT_EQ(distance(train_embedded(lbfgs, nullptr, "run/iter_4.pth"), straight), 0);
  EXPECT_THAT(failure_of([&] { train_embedded(lbfgs, "O1"); }), HasSubstr("several times in a step"));
}

/// Two players: a wants a * b low, and b wants it high.
struct Game : Model {
  Losses loss(const Batch& /*batch*/) override { return {{"loss_a", a * b}, {"loss_b", -a * b}}; }
  at::Tensor a = register_parameter("a", at::full({}, 1.0));
  at::Tensor b = register_parameter("b", at::full({}, 2.0));
};

TEST_F(Embedding, SeveralOptimizersEachFollowTheirOwnLoss) {
  const auto play = [](int64_t iters, bool resumes) {
    const auto game = std::make_shared<Game>();
    Runner runner(game, {.length = RunLength::iters(iters), .work_dir = "run", .device = "cpu"});
    runner.add_optimizer(adapt_optimizer(std::make_shared<optim::SGD>(std::vector{game->a}, 0.25)), "first");
    const auto second = make<Sgd>({{"lr", 0.5}, {"momentum", 0.5}});
    second->set_groups({{{{&runner.parameters().at("b")}}, second->defaults()}});
    runner.add_optimizer(second, "second");
    runner.register_hook(make<OptimizerHook>({{"losses", Dict{{"first", "loss_a"}, {"second", "loss_b"}}}}));
    runner.register_hook(make<CheckpointHook>());
    if (resumes) runner.resume("run/latest.pth");
    runner.run(adapt_loader(line_loader()));
    EXPECT_THAT(failure_of([&] { runner.current_lr(); }), HasSubstr("first, second"));
    return std::pair(game->a.item<float>(), game->b.item<float>());
  };
  EXPECT_EQ(play(1, false), std::pair(0.5F, 2.5F));
  EXPECT_EQ(play(2, true), std::pair(-0.125F, 3.0F));
}

TEST_F(Embedding, AConfigGivesEachPartOfTheModelAnOptimizer) {
  const Strings options{"model.norm_cfg.type=BN1d", "lr_config.policy=step", "lr_config.step=1", "lr_config.gamma=0.5",
                        R"(optimizer={"layers": {"type": "SGD", "lr": 1}, "norms": {"type": "Adam", "lr": 0}})"};
  std::vector<double> rates;
  const TensorMap weights = train(small_recipe(options), [&](Runner& runner) {
    runner.on(Event::after_run, 50, [&](Runner& now) { rates = now.current_lr("layers"); });
  });
  EXPECT_THAT(rates, ElementsAre(0.25));
  EXPECT_TRUE(weights.at("norms.0.weight").eq(1).all().item<bool>());
}

TEST(State, CarriesEveryKindOfField) {
  enum class Colour : uint8_t { red, green };
  struct Fields {
    void serialize(State& state) { state("a", a)("b", b)("c", c)("d", d)("e", e)("f", f)("g", g)("h", h)("i", i); }
    bool a = false;
    uint64_t b = 0;
    float c = 0;
    std::string d;
    std::deque<std::vector<int>> e;
    std::map<std::string, std::optional<double>> f;
    Colour g = Colour::red;
    at::Tensor h;
    at::Tensor i;
  };
  Fields saved{true,          UINT64_MAX,    0.1F, "x", {{1}, {2, 3}}, {{"k", -INFINITY}, {"none", {}}},
               Colour::green, at::ones({2}), {}};
  State out;
  saved.serialize(out);
  Fields loaded;
  State in(out.fields());
  loaded.serialize(in);
  EXPECT_EQ(std::tie(loaded.a, loaded.b, loaded.c, loaded.d, loaded.e, loaded.f, loaded.g),
            std::tie(saved.a, saved.b, saved.c, saved.d, saved.e, saved.f, saved.g));
  EXPECT_TRUE(loaded.h.equal(saved.h) && !loaded.i.defined());
  EXPECT_THAT(failure_of([&] { in("d", loaded.c); }), Mentions("field \"d\"", "expected a number"));
}

TEST_F(Embedding, AHooksStateFollowsItsIdAndNotItsPlace) {
  struct Counter : Hook {
    explicit Counter(int count) : count(count) {}
    void serialize(State& state) override { state("count", count); }
    int count;
  };
  train(small_recipe(), [](Runner& runner) {
    for (const auto& [count, id] : {std::pair{1, "one"}, {2, "two"}, {3, "gone"}})
      runner.register_hook(std::make_shared<Counter>(count), {}, id);
  });
  const std::array counters{std::make_shared<Counter>(0), std::make_shared<Counter>(0)};
  const std::string log = log_of([&] {
    train(small_recipe({"auto_resume=true"}), [&](Runner& runner) {
      runner.register_hook(counters[0], Priority::HIGHEST, "two");
      runner.register_hook(counters[1], {}, "one");
    });
  });
  EXPECT_EQ(std::pair(counters[0]->count, counters[1]->count), std::pair(2, 1));
  EXPECT_THAT(log, HasSubstr("a state for gone"));
}

}  // namespace
}  // namespace hookline::test
