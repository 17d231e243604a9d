// What a user's model, hook or subclass of OptimizerHook can rely on in a training step.

#include <malloc.h>

#include <c10/core/CPUAllocator.h>

#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/hooks/amp_optimizer_hook.h>
#include <hookline/optim/sgd.h>
#include <hookline/recipe/registries.h>
#include <hookline/recipe/report.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using Steps = Scratch;

std::string steps_plugin() { return "custom_imports.imports=" + (binary_dir() / "tests/libsteps.so").string(); }

TEST_F(Steps, ARankWhoseLossIsAConstantContributesZeros) {
  write_job_recipe({steps_plugin(), R"(model={"type": "SometimesEmpty"})"});
  const auto parameters = [](const Layout& layout, const char* empty, const std::string& option) {
    TensorMap weights = tensors_in(train_job(layout, "run", {concat("model.empty=", empty), option}).at("state_dict"));
    for (const std::string& name : weights.keys()) {
      if (!name.ends_with("weight") && !name.ends_with("bias")) weights.erase(name);
    }
    return weights;
  };
  for (const auto& [option, other] :
       {std::pair{"optimizer_config.update_interval=2", "without_forward"}, {"sync_bn=true", "after_forward"}}) {
    const TensorMap zeros = parameters(kDdp, "times_zero", option);
    for (const Layout& layout : {kDdp, kFsdp})
      EXPECT_LT(distance(parameters(layout, other, option), zeros), 1e-6) << layout << option;
  }
  const Finished skipped =
      run_hookline(job_arguments(kDdp, "skipped", {"model.empty=without_forward", "sync_bn=true"}));
  EXPECT_EQ(skipped.status, 1);
  EXPECT_THAT(skipped.err, Mentions("rank 1", "SyncBN", "empty batch"));
}

TEST_F(Steps, ALossThatIsAlwaysAConstantIsAFault) {
  const auto net = std::make_shared<torch::nn::LinearImpl>(1, 1);
  Runner runner(adapt_module(net, [&](const Batch& /*batch*/) { return Losses{{"loss", net->bias.detach()}}; }),
                {.device = "cpu"});
  runner.add_optimizer(make<Sgd>({{"lr", 0.1}}));
  runner.register_hook(make<OptimizerHook>({{"max_skipped_updates", 3}}));
  const auto data = std::make_shared<TensorDataset>(TensorMap{{"x", at::arange(5)}});
  const std::string log = log_of([&] {
    EXPECT_THAT(failure_of([&] { runner.run(std::make_shared<DataLoader>(data, LoaderOptions{})); }),
                Mentions("iteration 3", "no parameter"));
  });
  EXPECT_THAT(log, HasSubstr("The first loss depends on no parameter"));
}

TEST_F(Steps, ASubclassOfOptimizerHookTakesTheFlagAtEveryLevel) {
  for (const std::string level : {"O0", "O1", "O2", "O3"}) {
    const auto run = [&](Strings options) {
      options.insert(options.begin(),
                     {steps_plugin(), "optimizer.weight_decay=0", "optimizer_config.opt_level=" + level,
                      R"(optimizer_config.loss_scale={"init_scale": 64, "growth_interval": 20})"});
      return train(small_recipe(options),
                   [&](Runner& runner) {
                     EXPECT_EQ(runner.precision().level, level);
                     runner.on(Event::after_run, 50, [](Runner& now) { EXPECT_EQ(now.last_update().loss_scale, 128); });
                   },
                   {.mixed_precision = true});
    };
    const TensorMap builtin = run({});
    EXPECT_LT(
        distance(run({"optimizer_config.type=Amplifier", "optimizer_config.factor=2", "optimizer.lr=0.05"}), builtin),
        1e-3)
        << level;
    EXPECT_EQ(distance(run({"optimizer_config.type=OwnStep", "checkpoint_config.interval=1"}), builtin), 0) << level;
    EXPECT_EQ(distance(run({"optimizer_config.type=OwnStep", "resume_from=run/epoch_1.pth"}), builtin), 0) << level;
    EXPECT_EQ(distance(train(Config::load("run/config.json")), builtin), 0) << level;
  }
  EXPECT_THAT(failure_of([] {
                train(small_recipe({steps_plugin(), "optimizer_config.type=KeepsItsConfig"}), nullptr,
                      {.mixed_precision = true});
              }),
              Mentions("optimizer_config.type", "pass its config"));
}

TEST_F(Steps, HalfWeightsCastTheInputsAndNoTargets) {
  struct Picky final : LooseParameters {
    Picky() : LooseParameters({at::ones({1})}) {}
    bool is_input(std::string_view field) const override { return field != "y" && Model::is_input(field); }
  };
  Runner runner(std::make_shared<Picky>(), {.device = "cpu"});
  runner.add_optimizer(make<Sgd>({{"lr", 0.1}}));
  runner.register_hook(make<AMPFP16OptimizerHook>({{"opt_level", "O2"}}));
  TensorMap fields;
  for (const char* name : {"x", "y", "bboxes", "gt_depth", "targets", "soft_labels"}) fields.set(name, at::ones({1}));
  runner.run(std::make_shared<DataLoader>(std::make_shared<TensorDataset>(fields), LoaderOptions{}));
  for (const auto& [name, field] : runner.batch())
    EXPECT_EQ(field.scalar_type(), name == "x" ? at::kHalf : at::kFloat) << name;
}

Config small_resnet(const std::string& more = "") {
  write_class_folders("images", {"a", "b", "c"}, 8);
  const Value model = parse_json(concat(R"({"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
      "backbone": {"type": "ResNet_CIFAR", "depth": 18, "base_channels": 8, "stem_channels": 8, "out_indices": [1, 3])",
                                        more, R"(},
      "head": {"type": "LinearClsHead", "in_channels": 64, "num_classes": 3}})"));
  const Value dataset = parse_json(R"({"type": "CustomDataset", "data_prefix": "images", "pipeline": [
      {"type": "Normalize", "mean": 128, "std": 64}, {"type": "ImageToTensor", "keys": ["img"]}]})");
  Config config = one_batch_recipe("mmcv", model, dataset, 24);
  config.set("data.val", dataset, "test");
  return config;
}

TEST_F(Steps, AHookSeesTheLogitsAndFeaturesAndCanTrainOnThem) {
  for (const bool is_image : {false, true}) {
    const auto recipe = [&] {
      return is_image ? small_resnet()
                      : small_recipe(
                            {R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"});
    };
    int validated = 0;
    const TensorMap plain = train(recipe());
    // Adding the loss once more, from the logits, doubles it.
    const TensorMap doubled = train(recipe(), [&](Runner& runner) {
      runner.on(Event::before_backward, 50, [&](Runner& now) {
        const TensorMap& tensors = now.outputs().tensors;
        const double loss = now.loss();
        now.add_loss("loss_again", at::cross_entropy_loss(tensors.at("logits"), now.batch().at("labels")));
        EXPECT_NEAR(now.loss(), 2 * loss, 1e-5);
        EXPECT_EQ(tensors.at("features").size(1), is_image ? 64 : 8);
        EXPECT_TRUE(tensors.at("features").requires_grad());
        if (!is_image) return;
        EXPECT_THAT(tensors.at("backbone.0").sizes(), ElementsAre(24, 16, 16, 16));
        EXPECT_THAT(tensors.at("backbone.1").sizes(), ElementsAre(24, 64, 4, 4));
      });
      runner.on(Event::after_val_iter, 50, [&](Runner& now) {
        validated += now.outputs().tensors.at("logits").softmax(1).allclose(now.outputs().predictions) ? 1 : 0;
      });
    });
    EXPECT_GT(distance(doubled, plain), 1e-4);
    EXPECT_GT(validated, 0);
  }
}

TEST_F(Steps, WithCpKeepsLessForTheBackwardPass) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer brings its own heap";
#endif
  const auto bytes_kept = [](const Config& config) {
    const auto in_use = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
    double kept = 0;
    train(config, [&](Runner& runner) {
      runner.on(Event::before_train_iter, 100, [&](Runner& /*now*/) { kept = -in_use(); });
      runner.on(Event::before_backward, 0, [&](Runner& /*now*/) { kept += in_use(); });
    });
    return kept;
  };
  bytes_kept(small_resnet());  // oneDNN fills its caches.
  EXPECT_LT(bytes_kept(small_resnet(R"(, "with_cp": true)")), 0.5 * bytes_kept(small_resnet()));
}

TEST_F(Steps, DdpReducesDuringTheBackwardPassAndNotWhileItAccumulates) {
  write_job_recipe(
      {steps_plugin(), R"(optimizer_config={"type": "CountsCollectives", "update_interval": 2, "coalesce": false})"});
  train_job(kDdp, "run");
  const List records = logged_records("run");
  EXPECT_EQ(records.at(2).at("after_backward").real(), 0);
  EXPECT_GE(records.at(3).at("at_first_layer").real(), 4);
  EXPECT_GT(records.at(3).at("after_backward").real(), records.at(3).at("at_first_layer").real());
}

TEST_F(Steps, FsdpPrefetchesTheNextBlockInBothPasses) {
  write_job_recipe({steps_plugin(), "optimizer_config.type=CountsCollectives"});
  train_job(kFsdp, "run");
  const Value record = logged_records("run").at(1);
  EXPECT_EQ(record.at("in_first_block").real(), 2);
  EXPECT_EQ(record.at("at_last_layer").real(), 2);
}

/// The rate of each update.
std::vector<double> rates_at_updates(int interval, const std::string& schedule, Strings options = {}) {
  options.insert(options.begin(), {concat("optimizer_config.update_interval=", interval),
                                   concat("data.samples_per_gpu=", 20 / interval), schedule});
  std::vector<double> rates;
  train(small_recipe(options), [&](Runner& runner) {
    runner.on(Event::before_optimizer_step, 50, [&](Runner& now) { rates.push_back(now.current_lr().front()); });
    runner.on(Event::after_run, 50, [](Runner& now) { EXPECT_EQ(now.num_updates(), now.max_updates()); });
  });
  return rates;
}

TEST_F(Steps, AScheduleThatCountsUpdatesIsTheSameAtAnyInterval) {
  const auto schedulers = [](const char* list) {
    return concat(R"(custom_hooks=[{"type": "ParamSchedulerHook", "schedulers": )", list, "}]");
  };
  for (
      const std::string& schedule :
      {concat(
           R"(lr_config={"policy": "CosineAnnealing", "min_lr": 0, "by_epoch": false, "warmup": "linear", "warmup_iters": 5, "by_update": true})"),
       concat(
           R"(lr_config={"policy": "step", "step": [2], "warmup": "exp", "warmup_iters": 1, "warmup_by_epoch": true, "by_update": true})"),
       concat(R"(lr_config={"policy": "OneCycle", "max_lr": 0.2, "by_update": true})"),
       schedulers(R"([{"type": "LinearLR", "by_epoch": false, "end": 5, "by_update": true},
                       {"type": "CosineAnnealingLR", "begin": 1, "convert_to_iter_based": true, "by_update": true}])")}) {
    SCOPED_TRACE(schedule);
    std::string by_iteration = schedule;
    for (size_t at = 0; (at = by_iteration.find(R"("by_update": true)")) != std::string::npos;)
      by_iteration.replace(at, 17, R"("by_update": false)");
    const std::vector<double> wanted = rates_at_updates(1, by_iteration);
    ASSERT_EQ(wanted.size(), 12);
    EXPECT_NE(rates_at_updates(4, by_iteration), wanted);
    for (const int interval : {1, 2}) EXPECT_EQ(rates_at_updates(interval, schedule), wanted);
    EXPECT_EQ(rates_at_updates(4, schedule, {R"(checkpoint_config={"interval": 14, "by_epoch": false})"}), wanted);
    EXPECT_EQ(rates_at_updates(4, schedule, {"resume_from=run/iter_14.pth"}),
              std::vector(wanted.begin() + 3, wanted.end()));
  }
}

TEST_F(Steps, AScheduleThatCountsUpdatesWarnsIfTheyComeAtAnotherPace) {
  for (
      const char* schedule :
      {R"(lr_config={"policy": "OneCycle", "max_lr": 0.2, "by_update": true})",
       R"(custom_hooks=[{"type": "ParamSchedulerHook", "schedulers": [{"type": "LinearLR", "by_epoch": false, "by_update": true}]}])"}) {
    const auto log_with = [&](const char* hook) {
      return log_of([&] { train(small_recipe({steps_plugin(), schedule, hook})); });
    };
    EXPECT_THAT(log_with("optimizer_config=None"), Mentions("by_update", "0 were reported", "report_update"));
    EXPECT_THAT(log_with("optimizer_config.type=OwnPace"), Mentions("by_update", "set_accumulation"));
    EXPECT_THAT(log_with("optimizer_config.update_interval=4"), testing::Not(HasSubstr("by_update expects")));
  }
}

TEST_F(Steps, AHookMaySayWhichEventsItHandles) {
  struct Choosy final : Hook {
    bool handles(Event event) const override { return event == Event::after_epoch; }
    void before_optimizer_step(Runner& /*runner*/) override { ADD_FAILURE(); }
    void after_epoch(Runner& /*runner*/) override { ++epochs; }
    int epochs = 0;
  };
  const auto hook = std::make_shared<Choosy>();
  train(small_recipe(), [&](Runner& runner) {
    runner.register_hook(hook);
    EXPECT_FALSE(runner.has_listeners(Event::before_optimizer_step));
  });
  EXPECT_EQ(hook->epochs, 3);
}

TEST_F(Steps, OnlyWhoAsksGetsAnotherAllocator) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer brings its own heap";
#endif
  const c10::Allocator* before = c10::GetCPUAllocator();
  train(small_recipe());
  EXPECT_EQ(c10::GetCPUAllocator(), before);
  train(small_recipe(), nullptr, {.keep_freed_memory = true});
  EXPECT_NE(c10::GetCPUAllocator(), c10::GetDefaultCPUAllocator());
}

TEST_F(Steps, FindingsKeepTheirPartsWhateverTheNamesHold) {
  const auto load = [] {
    return Config::from(small_recipe({"optimizer.a b: c=1", "data.persistent_workers=true"}).peek(), "my: file.json");
  };
  const Report report = Report::of("exp", load, *builtin_registries(), {});
  ASSERT_EQ(report.unsupported.size(), 1);
  EXPECT_THAT(report.unsupported.front(), testing::FieldsAre("optimizer.a b: c", testing::StartsWith("unknown option"),
                                                             "my: file.json", Finding::Kind::unsupported));
  EXPECT_THAT(report.ignored,
              ElementsAre(testing::FieldsAre("data.persistent_workers", testing::StartsWith("has no effect"),
                                             "my: file.json", Finding::Kind::ignored)));
}

}  // namespace
}  // namespace hookline::test
