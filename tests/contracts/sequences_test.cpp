// Samplers, collate functions, weighted losses and stateful metrics, through examples/custom_data.

#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/sgd.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using Sequences = Scratch;

Config sentences(const Strings& overrides) {
  Config config = Config::load(source_dir() / "examples/custom_data/config.json");
  config.set(
      "custom_imports.imports",
      List{(binary_dir() / "tests/libexample_sentences.so").string(), (binary_dir() / "tests/libsteps.so").string()},
      "test");
  for (const char* option : {"work_dir=run", "device=cpu"}) config.override_with(option);
  for (const std::string& option : overrides) config.override_with(option);
  return config;
}

/// Two epochs of SGD on sentences in order.
void write_sentences(const std::string& lengths) {
  write_file("exp.json", to_json(sentences({"data.train.lengths=" + lengths, "data.train_dataloader=None",
                                            "data.shuffle=false", R"(optimizer={"type": "SGD", "lr": 1})",
                                            "lr_config=None", "runner.max_epochs=2", "log_config.interval=1"})
                                     .peek()));
}

TensorMap weights_after(const Layout& layout, int batch_size, int interval, Strings options = {}) {
  options.insert(options.end(),
                 {concat("data.samples_per_gpu=", batch_size), concat("optimizer_config.update_interval=", interval)});
  return tensors_in(train_job(layout, "run", options).at("state_dict"));
}

TEST_F(Sequences, MicroBatchesOf10And100TokensGiveTheGradientOf110) {
  write_sentences("[10,100]");
  const TensorMap joined = weights_after(kLone, 2, 1);
  const double loss = logged_records("run").front().at("loss").real();
  EXPECT_LT(distance(weights_after(kLone, 1, 2), joined), 1e-6);
  for (const Layout& layout : {kDdp, kFsdp}) {
    EXPECT_LT(distance(weights_after(layout, 1, 1), joined), 1e-6) << layout;
    EXPECT_NEAR(logged_records("run").front().at("loss").real(), loss, 1e-4);
  }
  EXPECT_LT(distance(weights_after(kLone, 1, 2, {"fp16.opt_level=O2", "fp16.loss_scale=128"}), joined), 2e-3);
}

TEST_F(Sequences, RanksThatAccumulateMayHaveBatchesWithoutTokens) {
  write_sentences("[0,0,10,0,7,100]");
  const TensorMap joined = weights_after(kLone, 6, 1);
  EXPECT_LT(distance(weights_after(kLone, 1, 6), joined), 1e-6);
  for (const Layout& layout : {kDdp, kFsdp}) {
    EXPECT_LT(distance(weights_after(layout, 1, 3), joined), 1e-6) << layout;
    EXPECT_LT(distance(weights_after(layout, 3, 1, {"micro_batch=1"}), joined), 1e-6) << layout;
  }
}

TEST_F(Sequences, ARunWithSamplersResumesExactlyBetweenMicroBatches) {
  const Strings options{"runner.max_epochs=2", R"(checkpoint_config={"interval": 19, "by_epoch": false})"};
  const TensorMap straight = train(sentences(options));
  Strings resumed = options;
  resumed.insert(resumed.end(), {"resume_from=run/iter_19.pth", "work_dir=resumed", "data.workers_per_gpu=3"});
  EXPECT_EQ(distance(train(sentences(resumed)), straight), 0);
}

TEST_F(Sequences, WeightsSoFarSurviveAResumeOnAnotherNumberOfRanks) {
  // A rank with a sentence of its own, or one with two, sees the same in each iteration.
  write_sentences("[10,30,7,100]");
  const TensorMap joined = weights_after(kLone, 4, 1);
  const std::string saves = R"(checkpoint_config={"interval": 1, "by_epoch": false})";
  weights_after(kDdp, 1, 2, {saves});
  std::filesystem::copy_file("run/iter_1.pth", "two.pth");
  EXPECT_LT(distance(weights_after(kLone, 2, 2, {"resume_from=two.pth"}), joined), 1e-6);
  weights_after(kLone, 2, 2, {saves});
  std::filesystem::copy_file("run/iter_1.pth", "one.pth");
  EXPECT_LT(distance(weights_after(kFsdp, 1, 2, {"resume_from=one.pth"}), joined), 1e-6);
}

TEST_F(Sequences, TheSamplersDecideWhatIsPaddedTogetherInEitherDialect) {
  const std::string dataset = R"({"type": "Sentences", "lengths": [5, 9, 2]})";
  const std::string parts = R"("sampler": {"type": "WeightedSampler", "num_samples": 400, "weights": [1, 0, 3]},
      "batch_sampler": {"type": "SortByLength"}, "collate_fn": {"type": "PadCollate"})";
  const Config mmcv =
      sentences({"runner.max_epochs=1", "data.train=" + dataset, concat("data.train_dataloader={", parts, '}')});
  Config mmengine =
      Config::from(parse_json(concat(R"({"train_cfg": {"max_epochs": 1}, "work_dir": "run", "device": "cpu",
      "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.1}}, "model": {"type": "NextToken"}, "randomness": {"seed": 0},
      "train_dataloader": {"batch_size": 4, "dataset": )",
                                     dataset, ", ", parts, "}}")));
  mmengine.set("custom_imports", mmcv.peek().at("custom_imports"), "test");
  for (const Config& config : {mmcv, mmengine}) {
    std::vector<int64_t> widths;
    int64_t tokens = 0;
    train(config, [&](Runner& runner) {
      runner.on(Event::before_backward, 50, [&](Runner& now) {
        widths.push_back(now.batch().at("tokens").size(1));
        tokens += now.outputs().weight.item<int64_t>();
      });
    });
    EXPECT_THAT(widths, AllOf(testing::SizeIs(100), testing::Each(testing::AnyOf(2, 5))));
    EXPECT_TRUE(std::ranges::is_sorted(widths));
    EXPECT_NEAR(tokens, 100 * 5 + 300 * 2, 80);
  }
}

TEST_F(Sequences, AStatefulMetricCountsEachTokenOnceAndIsMergedOnce) {
  write_sentences("[3,4,5]");
  const Strings options{"optimizer.lr=0", "data.samples_per_gpu=2",
                        R"(custom_hooks=[{"type": "CountsValCollectives"}])"};
  train_job(kLone, "run", options);
  const Value alone = logged_records("run").back();
  EXPECT_EQ(alone.at("tokens").real(), 73);
  for (const int ranks : {2, 3}) {
    train_job({ranks}, "run", options);
    const Value together = logged_records("run").back();
    EXPECT_EQ(together.at("tokens").real(), 73);
    EXPECT_NEAR(together.at("perplexity").real(), alone.at("perplexity").real(), 1e-4);
    EXPECT_EQ(together.at("collectives").real(), 0);
  }
}

TEST_F(Sequences, ARaggedFieldAsLongAsItsBatchReachesAMetricWhole) {
  write_sentences("[3,4,5]");
  train_job(kDdp, "run",
            {"data.samples_per_gpu=2", "data.val.lengths=[2,0,0,2]", "evaluation.metric=FirstTokens",
             "data.val_dataloader.collate_fn.type=PackCollate"});
  EXPECT_EQ(logged_records("run").back().at("first_tokens").real(), 0 + 3);
}

/// A sample is its index, with a random number as its payload.
struct Numbered final : Dataset {
  int64_t size() const override { return 3; }
  Sample get(int64_t index, Random& random) const override {
    Sample sample{{"index", at::scalar_tensor(index, at::kLong)}};
    sample.payload = random.uniform();
    return sample;
  }
};

struct FixedOrder final : Sampler {
  FixedOrder(Indices order, int64_t count) : order(std::move(order)), count(count) {}
  int64_t size(const Dataset& /*dataset*/) const override { return count; }
  Indices indices(const Dataset& /*dataset*/, uint64_t /*seed*/, int64_t /*epoch*/) const override { return order; }
  Indices order;
  int64_t count;
};

struct FixedGroups final : BatchSampler {
  explicit FixedGroups(std::vector<Indices> groups) : groups(std::move(groups)) {}
  std::vector<Indices> batches(const Dataset& /*dataset*/, const Indices& /*indices*/, int64_t /*batch_size*/,
                               bool /*drop_last*/) const override {
    return groups;
  }
  std::vector<Indices> groups;
};

Batch first_of(const LoaderOptions& options) {
  DataLoader loader(std::make_shared<Numbered>(), options);
  loader.start({});
  return loader.next();
}

TEST_F(Sequences, AnIndexThatComesAgainIsAugmentedAnew) {
  const Batch batch = first_of({.batch_size = 2, .sampler = std::make_shared<FixedOrder>(Indices{1, 1}, 2)});
  const auto& payloads = std::any_cast<const std::vector<std::any>&>(batch.payload);
  EXPECT_TRUE(batch.at("index").equal(at::ones({2}, at::kLong)));
  EXPECT_NE(std::any_cast<double>(payloads.at(0)), std::any_cast<double>(payloads.at(1)));
}

TEST_F(Sequences, SamplersThatBreakTheirContractAreNamed) {
  const auto with_order = [](const Indices& order) {
    return failure_of([&] { first_of({.sampler = std::make_shared<FixedOrder>(order, 2)}); });
  };
  EXPECT_THAT(with_order({0}), Mentions("1 indices", "size() is 2"));
  EXPECT_THAT(with_order({0, 3}), Mentions("the index 3", "3 samples"));
  EXPECT_THAT(failure_of([] { train(sentences({"data.train_dataloader.sampler.num_samples=0"})); }),
              HasSubstr("sampler has no samples"));
  const auto with_groups = [](const std::vector<Indices>& groups) {
    return failure_of([&] { first_of({.batch_size = 2, .batch_sampler = std::make_shared<FixedGroups>(groups)}); });
  };
  EXPECT_THAT(with_groups({{0, 1, 2}}), Mentions("1 batches", "size() is 2"));
  EXPECT_THAT(with_groups({{0, 1, 2}, {}}), HasSubstr("empty batch"));
  EXPECT_THAT(with_groups({{0, 1}, {1}}), HasSubstr("more often"));
}

TEST_F(Sequences, ABatchMayBeAPayloadAlone) {
  struct CountsThem final : CollateFn {
    Batch collate(std::vector<Sample> samples) const override {
      Batch batch;
      batch.payload = concat(samples.size(), " samples");
      return batch;
    }
  };
  Strings seen;
  const auto net = std::make_shared<torch::nn::LinearImpl>(1, 1);
  const auto loss = [&](const Batch& batch) {
    seen.push_back(concat(std::any_cast<std::string>(batch.payload), ' ', count_samples(batch)));
    return Losses{{"loss", net->bias}};
  };
  Runner runner(adapt_module(net, loss), {.device = "cpu"});
  runner.run(std::make_shared<DataLoader>(
      std::make_shared<Numbered>(), LoaderOptions{.batch_size = 2, .collate_fn = std::make_shared<CountsThem>()}));
  EXPECT_THAT(seen, ElementsAre("2 samples 2", "1 samples 1"));
}

TEST_F(Sequences, PaddingIsNotCutFromACollatedBatch) {
  struct Pads final : Loader {
    int64_t padding() const override { return 1; }
    int64_t size() const override { return 1; }
    void start(const Pass& /*pass*/) override {}
    Batch next() override {
      Batch batch{{"tokens", at::ones({2})}};
      batch.num_samples = 2;
      return batch;
    }
  } loader;
  Runner runner(std::make_shared<LooseParameters>(std::vector{at::ones({1})}), {.device = "cpu"});
  EXPECT_THAT(failure_of([&] { runner.evaluate(loader); }), HasSubstr("wants_padding"));
}

TEST_F(Sequences, AWeightIsOneNumberForEveryBatch) {
  struct Weighs final : LooseParameters {
    explicit Weighs(std::vector<at::Tensor> weights) : LooseParameters({at::ones({1})}), weights(std::move(weights)) {}
    LossOutputs loss_and_outputs(const Batch& batch) override {
      return {.losses = loss(batch), .weight = weights.at(calls++)};
    }
    std::vector<at::Tensor> weights;
    size_t calls = 0;
  };
  const auto failure_with = [](const std::vector<at::Tensor>& weights) {
    Runner runner(std::make_shared<Weighs>(weights), {.device = "cpu"});
    runner.add_optimizer(make<Sgd>({{"lr", 0.1}}));
    runner.register_hook(make<OptimizerHook>({{"update_interval", 3}}));
    return failure_of([&] { runner.run(std::make_shared<DataLoader>(std::make_shared<Numbered>(), LoaderOptions{})); });
  };
  EXPECT_THAT(failure_with({at::ones({2})}), Mentions("one number", "[2]"));
  EXPECT_THAT(failure_with({-at::ones({})}), Mentions("at least 0", "-1"));
  EXPECT_THAT(failure_with({at::ones({}), {}}), HasSubstr("some have none"));
  EXPECT_THAT(failure_with({{}, at::ones({})}), HasSubstr("some have none"));
}

}  // namespace
}  // namespace hookline::test
