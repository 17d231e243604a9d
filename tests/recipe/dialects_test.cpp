#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Dialects = Scratch;

constexpr const char* kRagged =
    R"({"type": "ArrayDataset", "inputs": "data/x_ragged.npy", "labels": "data/y_ragged.npy"})";

Config easycv_recipe(Strings overrides) {
  overrides.insert(overrides.begin(),
                   {"data.samples_per_gpu=None", "data.imgs_per_gpu=8", "runner=None", "total_epochs=3"});
  return small_recipe(overrides);
}

TEST_F(Dialects, DifferInWhetherTheLastBatchIsDropped) {
  const auto epoch_length = [](const Config& config) {
    int64_t length = 0;
    train(config,
          [&](Runner& runner) { runner.on(Event::before_run, 0, [&](Runner& now) { length = now.epoch_length(); }); });
    return length;
  };
  const std::string ragged = concat("data.train=", kRagged);
  EXPECT_EQ(epoch_length(small_recipe({ragged})), 11);
  EXPECT_EQ(epoch_length(easycv_recipe({ragged})), 10);
  EXPECT_EQ(epoch_length(easycv_recipe({ragged, "data.drop_last=false"})), 11);
  EXPECT_EQ(epoch_length(easycv_recipe({ragged, "dialect=mmcv"})), 11);
  EXPECT_EQ(epoch_length(small_recipe({ragged, "data.train_dataloader.drop_last=true"})), 10);
}

TEST_F(Dialects, BothEvaluateWhenAskedAndAgree) {
  const auto evaluations = [](const Config& config, const std::string& metric, bool evaluates = true) {
    std::vector<std::pair<int64_t, double>> seen;
    const auto note = [&](Runner& now) { seen.emplace_back(now.iter(), now.metrics().at(metric)); };
    train(config, [&](Runner& runner) { runner.on(Event::after_val_epoch, 50, note); }, {.evaluates = evaluates});
    return seen;
  };
  const std::string val = concat("data.val=", kRagged);
  const auto mmcv = evaluations(
      small_recipe({val, "evaluation.start=0", "evaluation.interval=2", "evaluation.metric_options.topk=2"}),
      "accuracy_top-2");
  const auto easycv = evaluations(
      easycv_recipe(
          {val, R"(eval_config={"initial": true, "interval": 2, "gpu_collect": true})",
           R"(eval_pipelines=[{"mode": "test", "dist_eval": true, "evaluators": [{"type": "ClsEvaluator", "topk": [2]}]}])"}),
      "ClsEvaluator_neck_top2");
  EXPECT_THAT(mmcv, ElementsAre(testing::Key(0), testing::Key(20)));
  EXPECT_EQ(easycv, mmcv);
  EXPECT_EQ(evaluations(small_recipe({val}), "accuracy_top-1").size(), 3);
  EXPECT_EQ(evaluations(small_recipe({val}), "", false).size(), 0);
}

TEST_F(Dialects, TheIntervalOfEvaluationsMayChange) {
  std::vector<int64_t> epochs;
  train(small_recipe({concat("data.val=", kRagged), "runner.max_epochs=9", "evaluation.interval=2",
                      "evaluation.val_begin=3", "evaluation.dynamic_intervals=[[5, 3], [8, 1]]"}),
        [&](Runner& runner) {
          runner.on(Event::after_val_epoch, 50, [&](Runner& now) { epochs.push_back(now.epoch() + 1); });
        });
  EXPECT_THAT(epochs, ElementsAre(4, 6, 8, 9));
}

TEST_F(Dialects, HostingIsRefusedWithoutPython) {
  EXPECT_NO_THROW(train(small_recipe({"hosted.model=false"})));
  EXPECT_THAT([] { train(small_recipe({"hosted.model=true"})); },
              testing::ThrowsMessage<ConfigError>(testing::HasSubstr("python -m hookline")));
}

TEST_F(Dialects, MmcvsHooksAreOursUnderOtherNames) {
  const auto result = [](const Strings& options) { return train(small_recipe(options)); };
  const std::string ours = R"(optimizer_config={"type": "AMPFP16OptimizerHook", "loss_scale": 512})";
  EXPECT_EQ(distance(result({"fp16={}"}), result({ours})), 0);
  EXPECT_EQ(distance(result({"optimizer_config.type=Fp16OptimizerHook"}), result({ours})), 0);
  const TensorMap flushed =
      result({ours, "optimizer_config.update_interval=4", "optimizer_config.flush_last_window=true"});
  EXPECT_EQ(
      distance(result({R"(optimizer_config={"type": "GradientCumulativeFp16OptimizerHook", "cumulative_iters": 4})"}),
               flushed),
      0);
  EXPECT_EQ(distance(result({R"(optimizer_config={"type": "GradientCumulativeOptimizerHook", "cumulative_iters": 4})",
                             "fp16.loss_scale=512.0"}),
                     flushed),
            0);
  EXPECT_GT(distance(result({ours}), result({})), 0);
}

TEST_F(Dialects, EveryMistakeIsNamedByItsOwnKeyBeforeAnythingIsBuilt) {
  const std::string val = concat("data.val=", kRagged);
  for (const auto& [options, complaint] : std::vector<std::pair<Strings, std::string>>{
           {{"model.type=MPL"}, "model.type: unknown model \"MPL\"; did you mean \"MLP\"?"},
           {{"model.act_cfg.typ=ReLU"}, "model.act_cfg.typ: unknown option of MLP"},
           {{"model.dims=[6,a]"}, "model.dims.1: expected an integer"},
           {{"data.samples_per_gpu=0"}, "data.samples_per_gpu: must be at least 1"},
           {{"data.samples_per_gpu=2.5"}, "data.samples_per_gpu: expected an integer, got 2.5"},
           {{"data.workers_per_gup=1"},
            "data.workers_per_gup: unknown option of data; did you mean \"workers_per_gpu\"?"},
           {{"data.train.shufle=true"}, "did you mean \"shuffle\"?"},
           {{"data.train_dataloader.sampler.type=x"}, "data.train_dataloader.sampler.type: unknown sampler"},
           {{"data.train_dataloader.samples=1"}, "data.train_dataloader.samples: unknown option"},
           {{"runner=None"}, "add total_epochs"},
           {{"runner=None", "total_epochs=0"}, "total_epochs: must be at least 1"},
           {{"lr_config.policy=cosine"}, "lr_config.policy: unknown schedule"},
           {{"lr_config.policy=fixed", "lr_config.gamma=2"}, "lr_config.gamma: unknown option of Fixed"},
           {{"fp16.los_scale=2"}, "fp16.los_scale: unknown option"},
           {{"optimizer_config.loss_scale=2"}, "optimizer_config.loss_scale: unknown option of OptimizerHook"},
           {{"optimizer_config.type=GradientCumulativeOptimizerHook", "optimizer_config.cumulative_iters=0"},
            "optimizer_config.cumulative_iters: must be at least 1"},
           {{"optimizer.paramwise_cfg.bias_lr_mult=1", "optimizer.paramwise_options.a.lr=1"},
            "optimizer.paramwise_cfg: unknown"},
           {{"log_config.intervall=1"}, "log_config.intervall: unknown option"},
           {{R"(custom_hooks=[{"type": "IterTimerHook", "priority": 101}])"},
            "custom_hooks.0.priority: a priority is from 0"},
           {{"workflow=[[test,1]]"}, "workflow.0.0: unknown phase"},
           {{val, "evaluation.intervl=1"}, "evaluation.intervl: unknown option"},
           {{val, "evaluation.metric=bbox"}, "evaluation.metric: unknown metric"},
           {{val, "evaluation.save_best=kappa"}, "evaluation.rule: cannot tell"},
           {{"momentum_config.policy=poly"}, "momentum_config.policy: unknown momentum_schedule"},
           {{"device=tpu"}, "device: unknown device"}}) {
    const Config config = small_recipe(options);
    EXPECT_THAT(failure_of<ConfigError>([&] { Recipe(config, *builtin_registries()); }), HasSubstr(complaint));
  }
}

TEST_F(Dialects, AHelperVariableIsNoErrorWhateverItsName) {
  const TensorMap plain = train(small_recipe());
  for (const char* name : {"param_scheduler", "optim_wrapper", "train_cfg", "strategy", "compile", "ema", "randomness"})
    EXPECT_EQ(distance(train(small_recipe({concat(name, ".type=Other")})), plain), 0) << name;
  EXPECT_THAT(log_of([] { train(small_recipe({"param_scheduler.type=StepLR"})); }), HasSubstr("an mmengine recipe"));
}

TEST_F(Dialects, AnUnreadTopLevelKeyWarnsOnlyIfItLooksLikeARealOne) {
  const std::string log =
      log_of([] { Recipe(small_recipe({"img_norm_cfg.mean=1", "lr_confg.policy=fixed"}), *builtin_registries()); });
  EXPECT_THAT(log,
              AllOf(HasSubstr("lr_confg: is not used; did you mean \"lr_config\"?"), Not(HasSubstr("img_norm_cfg"))));
}

}  // namespace
}  // namespace hookline::test
