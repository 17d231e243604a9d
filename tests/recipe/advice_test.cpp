// Messages of the schedules and the dialects that say what to do, and whether doing it works.

#include <hookline/core/json.h>
#include <hookline/tests/support/images.h>

namespace hookline::test {
namespace {

constexpr const char* kArrays = R"({"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})";
constexpr const char* kIterations = R"(train_cfg={"by_epoch": false, "max_iters": 12, "val_interval": 4})";
constexpr const char* kPlateau =
    R"(param_scheduler={"type": "ReduceOnPlateauLR", "monitor": "accuracy/top1", "rule": "greater", "patience": 0, "threshold": 10})";

class Advice : public Scratch {
 protected:
  struct Case {
    Strings mistake;
    std::string message;
    /// Each of them works alone.
    std::vector<Strings> remedies;
  };

  static Config recipe(const std::string& dialect, const Strings& options, const Strings& more = {}) {
    Config config = small_recipe({"runner.max_epochs=2", "dialect=" + dialect, concat("data.val=", kArrays)});
    if (dialect == "mmengine") {
      const Value older = config.peek();
      const Dict loader{{"batch_size", 8}, {"dataset", parse_json(kArrays)}};
      config = Config::from(Dict{{"model", older.at("model")},
                                 {"optim_wrapper", Dict{{"optimizer", older.at("optimizer")}}},
                                 {"train_cfg", Dict{{"by_epoch", true}, {"max_epochs", 2}}},
                                 {"train_dataloader", loader},
                                 {"val_dataloader", loader},
                                 {"val_evaluator", Dict{{"type", "Accuracy"}}},
                                 {"seed", 1},
                                 {"device", "cpu"},
                                 {"work_dir", "run"}});
    }
    for (const Strings* assignments : {&options, &more}) {
      for (const std::string& assignment : *assignments) config.override_with(assignment);
    }
    return config;
  }

  /// Its warnings, and its error if it fails.
  static std::string complaints_of(const Config& config, const Prepare& prepare = nullptr) {
    fs::remove_all("run");
    std::string complaints;
    const LogDiversion diversion([&](LogLevel level, std::string_view message) {
      if (level >= LogLevel::warning) complaints += concat(message, '\n');
    });
    try {
      train(config, prepare);
    } catch (const Error& error) {
      complaints += error.what();
    }
    return complaints;
  }

  static void expect_remedies_work(const std::string& dialect, const std::vector<Case>& cases) {
    for (const auto& [mistake, message, remedies] : cases) {
      SCOPED_TRACE(join(mistake));
      EXPECT_THAT(complaints_of(recipe(dialect, mistake)), HasSubstr(message));
      for (const Strings& remedy : remedies) EXPECT_EQ(complaints_of(recipe(dialect, mistake, remedy)), "");
    }
  }

  /// A warning says that a group with an `lr_mult` of 0 moves if, and only if, it does.
  static void expect_warned_of_thaw(const Config& config, const std::string& key) {
    bool has_thawed = false;
    const std::string complaints = complaints_of(config, [&](Runner& runner) {
      runner.on(Event::after_train_iter, 50, [&](Runner& now) { has_thawed |= now.current_lr().front() != 0; });
    });
    EXPECT_EQ(has_thawed, !key.empty());
    if (key.empty()) {
      EXPECT_EQ(complaints, "");
    } else {
      EXPECT_THAT(complaints, Mentions(key + ": ", "the 0 of layers.0."));
    }
  }
};

TEST_F(Advice, OfMmenginesSchedulersWorks) {
  const std::string step = R"(param_scheduler={"type": "StepLR", "step_size": 1})";
  expect_remedies_work(
      "mmengine",
      {{{step, kIterations}, "set it to false, and give every length", {{"param_scheduler.by_epoch=false"}}},
       {{step, kIterations, "param_scheduler.convert_to_iter_based=true"},
        "remove it, set by_epoch to false",
        {{"param_scheduler.convert_to_iter_based=false", "param_scheduler.by_epoch=false"}}},
       {{step, "param_scheduler.by_epoch=false", "param_scheduler.convert_to_iter_based=true"},
        "remove one of them",
        {{"param_scheduler.by_epoch=true"}, {"param_scheduler.convert_to_iter_based=false"}}},
       {{kPlateau, kIterations, "param_scheduler.by_epoch=false"}, "must be true", {{"param_scheduler.by_epoch=true"}}},
       {{kPlateau, kIterations, "param_scheduler.begin=1"}, "never gets there", {{"param_scheduler.begin=0"}}},
       {{kPlateau, "param_scheduler.convert_to_iter_based=true"},
        "reacts to validations; remove it",
        {{"param_scheduler.convert_to_iter_based=false"}}},
       {{kPlateau, "param_scheduler.monitor=loss"}, "accuracy/top1", {{"param_scheduler.monitor=accuracy/top1"}}},
       {{R"(param_scheduler={"type": "CosineAnnealingLR", "eta_min": 1})"},
        "lower it to that, or replace it with eta_min_ratio",
        {{"param_scheduler.eta_min=0.1"}, {"param_scheduler.eta_min=None", "param_scheduler.eta_min_ratio=0.1"}}},
       {{R"(param_scheduler={"type": "StepParamScheduler", "step_size": 1, "param_name": "eps"})"},
        "to schedule; remove this",
        {{"param_scheduler=None"}}}});
}

TEST_F(Advice, OfMmenginesSectionsWorks) {
  expect_remedies_work(
      "mmengine",
      {{{kIterations, "default_hooks.checkpoint.interval=4"},
        "set by_epoch to false",
        {{"default_hooks.checkpoint.by_epoch=false"}}},
       {{"optimizer.lr=1"}, "set optim_wrapper.optimizer", {{"optimizer=None", "optim_wrapper.optimizer.lr=0.01"}}},
       {{"train_cfg.type=EpochBasedTrainLoop", "train_cfg.by_epoch=false"},
        "contradicts the type",
        {{R"(train_cfg={"type": "EpochBasedTrainLoop", "max_epochs": 1})"}}},
       {{"val_dataloader.sampler.type=InfiniteSampler"},
        "use DefaultSampler",
        {{"val_dataloader.sampler.type=DefaultSampler"}}},
       {{"default_hooks.checkpoint.rule=greater"},
        "without save_best",
        {{"default_hooks.checkpoint.save_best=auto"}, {"default_hooks.checkpoint.rule=None"}}},
       {{R"(custom_hooks=[{"type": "EMAHook", "evaluate_on_origin": true}])"},
        "or set evaluate_on_ema to false",
        {{"custom_hooks.0.evaluate_on_ema=false"}, {"custom_hooks.0.evaluate_on_origin=false"}}},
       {{"val_evaluator.type=SingleLabelMetric", "val_evaluator.num_classes=7"},
        "remove it",
        {{"val_evaluator.num_classes=None"}}}});
}

TEST_F(Advice, OfTheOlderDialectsWorks) {
  expect_remedies_work(
      "mmcv",
      {{{"lr_config.policy=fixed", "lr_config.warmup_iters=3"},
        "set that to linear, constant or exp",
        {{"lr_config.warmup=linear"}, {"lr_config.warmup=constant"}, {"lr_config.warmup=exp"}}},
       {{"lr_config.policy=cyclic", "lr_config.by_epoch=true"}, "must be false", {{"lr_config.by_epoch=false"}}},
       {{"lr_config.policy=CosineAnnealing"},
        "give either min_lr or min_lr_ratio",
        {{"lr_config.min_lr=0"}, {"lr_config.min_lr_ratio=0"}}},
       {{"lr_config.policy=OneCycle", "lr_config.max_lr=0.1", "optimizer.paramwise_cfg.bias_lr_mult=0"},
        "a value for each of the 6 groups",
        {{"lr_config.max_lr=[0.1,0,0.1,0,0.1,0]"}}},
       {{"optimizer_config.loss_scale=2"},
        "set type to AMPFP16OptimizerHook",
        {{"optimizer_config.type=AMPFP16OptimizerHook"}}},
       {{"optimizer_config=None", "fp16.loss_scale=2"}, "set this to {}", {{"optimizer_config={}"}}},
       {{"ema.decay=0.9"},
        "1 - decay as its momentum",
        {{"ema=None", R"(custom_hooks=[{"type": "EMAHook", "momentum": 0.1}])"}}},
       {{"runner=None"}, "add total_epochs", {{"total_epochs=1"}}}});
  expect_remedies_work(
      "easycv",
      {{{"momentum_config.policy=cyclic"},
        "list a MomentumUpdaterHook in custom_hooks",
        {{"momentum_config=None", R"(custom_hooks=[{"type": "MomentumUpdaterHook", "policy": "cyclic"}])"}}}});
}

TEST_F(Advice, APlateauWorksInARunOfIterationsWithoutAWarning) {
  double last = 0;
  EXPECT_EQ(complaints_of(recipe("mmengine", {kPlateau, kIterations}),
                          [&](Runner& runner) {
                            runner.on(Event::after_train_iter, 0,
                                      [&](Runner& now) { last = now.current_lr().front(); });
                          }),
            "");
  EXPECT_NEAR(last, 0.01, 1e-12);
}

TEST_F(Advice, EveryPolicyThatThawsAGroupSaysSo) {
  std::vector<std::pair<std::string, std::string>> policies{
      {R"("step", "step": 1, "min_lr": 0.01)", "min_lr"},
      {R"("CosineRestart", "periods": [2], "min_lr": 0.01)", "min_lr"},
      {R"("FlatCosineAnnealing", "start_percent": 0.1, "min_lr": 0.01)", "min_lr"},
      {R"("CosineAnnealingCooldown", "cool_down_time": 1, "min_lr": 0.01)", "min_lr"},
      {R"("YOLOX", "num_last_epochs": 1, "min_lr": 0.01)", "min_lr"},
      {R"("OneCycle", "max_lr": 0.1)", "max_lr"},
      {R"("CosineAnnealing", "min_lr_ratio": 0.1)", ""},
      {R"("step", "step": 1)", ""},
      {R"("cyclic")", ""}};
  for (const char* name :
       {"poly", "CosineAnnealing", "LinearAnnealing", "StepFixCosineAnnealing", "CosineAnnealingWarmupByEpoch"})
    policies.emplace_back(in_quotes(name) + R"(, "min_lr": 0.01)", "min_lr");
  for (const auto& [policy, key] : policies) {
    SCOPED_TRACE(policy);
    const std::string schedule = concat(R"(lr_config={"policy": )", policy, '}');
    expect_warned_of_thaw(
        recipe("mmcv", {schedule, R"(optimizer.paramwise_cfg={"custom_keys": {"layers.0": {"lr_mult": 0}}})"}), key);
    expect_warned_of_thaw(recipe("easycv", {schedule, R"(optimizer.paramwise_options={"layers.0": {"lr_mult": 0}})"}),
                          key);
  }
}

TEST_F(Advice, EverySchedulerThatThawsAGroupSaysSo) {
  const std::string frozen = R"(optim_wrapper.paramwise_cfg={"custom_keys": {"layers.0": {"lr_mult": 0}}})";
  for (const auto& [scheduler, key] : std::vector<std::pair<std::string, std::string>>{
           {R"("CosineAnnealingLR", "eta_min": 0.01)", "eta_min"},
           {R"("CosineAnnealingParamScheduler", "param_name": "lr", "eta_min": 0.01)", "eta_min"},
           {R"("PolyLR", "eta_min": 0.01)", "eta_min"},
           {R"("CosineRestartLR", "periods": [2], "eta_min": 0.01)", "eta_min"},
           {R"("OneCycleLR", "eta_max": 0.1, "by_epoch": false)", "eta_max"},
           {R"("CosineAnnealingLR", "eta_min_ratio": 0.1)", ""},
           {R"("ReduceOnPlateauLR", "monitor": "accuracy/top1", "patience": 0, "min_value": 0.01)", ""}}) {
    SCOPED_TRACE(scheduler);
    expect_warned_of_thaw(recipe("mmengine", {concat(R"(param_scheduler={"type": )", scheduler, '}'), frozen}), key);
  }
  const std::string rising =
      R"(param_scheduler={"type": "CosineAnnealingParamScheduler", "param_name": "weight_decay", "eta_min": 0.4})";
  EXPECT_EQ(complaints_of(recipe("mmengine", {rising})), "");
  EXPECT_THAT(complaints_of(recipe("mmengine", {rising, "optim_wrapper.paramwise_cfg.bias_decay_mult=0"})),
              HasSubstr("above a group's weight_decay"));
}

}  // namespace
}  // namespace hookline::test
