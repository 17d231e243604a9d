// What upstream's training scripts set, though no recipe shows it. fixtures/record_scripts.py has run them.

#include <regex>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/optim/optimizer.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>
#include <hookline/tools/cli/training_log.h>

namespace hookline::test {
namespace {

class UpstreamScripts : public Scratch {
 protected:
  UpstreamScripts() {
    const Strings classes{"ant", "bee", "cow"};
    write_class_folders("images", classes, 4);
    std::string lines;
    for (int i = 0; i < 12; ++i) lines += concat(classes[i / 4], '/', i % 4, ".ppm ", i / 4, '\n');
    write_file("images.txt", lines);
    write_file("many.txt", join(Strings(25, lines), ""));
  }

  /// The base recipe, and then the cases.
  static List recording(const std::string& dialect) {
    return parse_json(read_file(source_dir() / concat("tests/fixtures/scripts_", dialect, ".json"))).list();
  }

  /// Through a file, as a user's recipe comes.
  static Config recipe(const std::string& dialect, const Strings& overrides = {}, const Dict& changes = {}) {
    Config config = Config::from(recording(dialect).front());
    for (const auto& [path, value] : changes) config.set(path, value, "test");
    for (const char* usual : {"work_dir=run", "device=cpu", "log_level=INFO", "seed=0"}) config.override_with(usual);
    for (const std::string& assignment : overrides) config.override_with(assignment);
    write_file("exp.json", to_json(config.peek()));
    return Config::load("exp.json");
  }

  static std::string log_of_reading(const Config& config, const RecipeOptions& options = {}) {
    return log_of([&] { Recipe(config, *builtin_registries(), options); });
  }

  static int64_t first_iteration(const Config& config) {
    int64_t first = -1;
    train(config, [&](Runner& runner) { runner.on(Event::before_run, 0, [&](Runner& now) { first = now.iter(); }); });
    return first;
  }

  /// The iterations at which the loss and each score were logged, in the order of the scores.
  static Dict logged_iterations(const std::string& dialect) {
    Dict logged;
    for (const auto& [name, points] : read_training_log("run/" + files_in("run", ".log.json").at(0))) {
      const bool is_score = name.starts_with("val ") && name != "val acc";
      // Beside EasyCV's names stand ours for its other scores.
      if ((name != "loss" && !is_score) || (dialect == "easycv" && name == "val ClsEvaluator_neck_top5")) continue;
      List iterations;
      for (const Point& point : points) iterations.emplace_back(static_cast<int64_t>(point.iteration));
      logged.set(name, iterations);
    }
    return logged;
  }

  static void expect_as_recorded(const std::string& dialect, const Value& upstream) {
    SCOPED_TRACE(to_json(upstream.at("changes")));
    fs::remove_all("run");
    size_t iterations = 0;
    List val_shapes;
    const auto compare_iteration = [&](Runner& now) {
      EXPECT_NEAR(now.current_lr().front(), upstream.at("rates").list().at(iterations).real(), 1e-12);
      EXPECT_NEAR(now.optimizer().groups().front().number("momentum"),
                  upstream.at("momenta").list().at(iterations).real(), 1e-12);
      ++iterations;
    };
    const auto note_val_phase = [&](Runner& now) {
      if (now.is_emitting(Event::after_train_epoch) || upstream.at("val_shapes").list().empty()) return;
      const at::IntArrayRef shape = now.batch().at("inputs").sizes();
      val_shapes.emplace_back(List(shape.begin(), shape.end()));
    };
    train(recipe(dialect, {}, upstream.at("changes").dict()), [&](Runner& runner) {
      runner.on(Event::before_train_iter, Priority::LOWEST, compare_iteration);
      runner.on(Event::before_val_iter, Priority::LOWEST, note_val_phase);
    });
    EXPECT_EQ(iterations, upstream.at("rates").list().size());
    EXPECT_EQ(to_json(val_shapes), to_json(upstream.at("val_shapes")));
    EXPECT_EQ(to_json(logged_iterations(dialect)), to_json(upstream.at("logged")));
    List files;
    for (const std::string& name : files_in("run")) {
      if (name != "latest.pth") files.emplace_back(std::regex_replace(name, std::regex("^(best_.*_)\\d+"), "$1N"));
    }
    EXPECT_EQ(to_json(files), to_json(upstream.at("files")));
  }

  static void expect_all_as_recorded(const std::string& dialect, size_t count) {
    const List items = recording(dialect);
    ASSERT_EQ(items.size(), count + 1);
    for (size_t i = 1; i < items.size(); ++i) expect_as_recorded(dialect, items[i]);
  }
};

TEST_F(UpstreamScripts, MmclssRatesLinesScoresAndCheckpoints) { expect_all_as_recorded("mmcv", 18); }
TEST_F(UpstreamScripts, EasycvsRatesLinesScoresAndCheckpoints) { expect_all_as_recorded("easycv", 7); }
TEST_F(UpstreamScripts, MmenginesRatesLinesScoresAndCheckpoints) { expect_all_as_recorded("mmengine", 12); }

TEST_F(UpstreamScripts, WhatAScriptOverridesOrSkipsIsReported) {
  const std::string by_iter = R"(runner={"type": "IterBasedRunner", "max_iters": 7})";
  for (const auto& [dialect, options, report] : std::vector<std::tuple<std::string, Strings, std::string>>{
           {"mmcv", {by_iter, "evaluation.by_epoch=true"}, "evaluation.by_epoch: has no effect"},
           {"mmcv", {"evaluation.by_epoch=false"}, "counts the runner's epochs"},
           {"mmcv", {"evaluation.start=0"}, "evaluation.start: 0 has no effect"},
           {"mmcv", {by_iter, "lr_config.by_epoch=true"}, "lr_config: counts epochs"},
           {"mmcv", {by_iter, "momentum_config.policy=step", "momentum_config.step=2"}, "momentum_config: counts"},
           {"mmcv", {"log_config.ignore_last=false"}, "log_config.ignore_last: takes effect here"},
           {"mmcv", {"workflow=[[val,1],[train,1]]"}, "workflow: trains on data.train"},
           {"mmcv", {"sync_bn=true"}, "sync_bn: takes effect here, though mmcls"},
           {"mmcv", {R"(custom_hooks=[{"type": "PreciseBNHook"}])"}, "only at ABOVE_NORMAL"},
           {"easycv", {"eval_config.initial=true"}, "eval_config.initial: has no effect"},
           {"easycv", {"runner.max_epochs=1"}, "runner: has no effect"},
           {"easycv", {"fp16.loss_scale=2"}, "fp16: takes effect here, though EasyCV"},
           {"easycv", {"data.shuffle=false"}, "data.train.shuffle"},
           {"easycv", {"data.val_dataloader.imgs_per_gpu=1"}, "data.val_dataloader: takes effect here"},
           {"mmengine", {"randomness.seed=5"}, "seed: wins over"},
           {"mmengine", {"activation_checkpointing=backbone"}, "activation_checkpointing: has no effect"},
           {"mmengine", {"efficient_conv_bn_eval=backbone"}, "efficient_conv_bn_eval: has no effect"}}) {
    EXPECT_THAT(log_of_reading(recipe(dialect, options)), HasSubstr(report));
    EXPECT_THAT(log_of_reading(recipe(dialect)), Not(HasSubstr(report)));
  }
  EXPECT_THAT(log_of_reading(recipe("mmengine", {"test_cfg.fp16=true"}), {.tests = true}),
              HasSubstr("test_cfg.fp16: has no effect"));
}

TEST_F(UpstreamScripts, AConfigThatWatchesTheScoreOfOneKByItsLongNameKeepsIt) {
  train(recipe("mmcv", {"evaluation.metric_options.topk=1", "evaluation.save_best=accuracy_top-1"}));
  EXPECT_THAT(files_in("run"), testing::Contains("best_accuracy_top-1_epoch_2.pth"));
}

TEST_F(UpstreamScripts, AScoreThatHasUnderflowedIsNoHit) {
  for (const auto& [dialect, option, name] :
       {std::tuple{"mmcv", "evaluation.metric_options.topk=[3]", "accuracy_top-3"},
        {"mmengine", "val_evaluator.topk=3", "accuracy/top3"}}) {
    fs::remove_all("run");
    double score = 0;
    train(recipe(dialect, {option}), [&, &metric = name](Runner& runner) {
      runner.on(Event::before_run, 0, [](Runner& now) { now.parameters().at("head.fc.bias").value.data()[0] = 1000; });
      runner.on(Event::after_val_epoch, 0, [&](Runner& now) { score = now.metrics().at(metric); });
    });
    EXPECT_NEAR(score, 100.0 / 3, 1e-9);
  }
}

TEST_F(UpstreamScripts, HooksStandInUpstreamsOrder) {
  const auto order = [](const Config& config) {
    std::string hooks;
    train(config, [&](Runner& runner) { hooks = runner.describe_hooks(); });
    fs::remove_all("run");
    return hooks;
  };
  EXPECT_THAT(order(recipe("easycv", {R"(custom_hooks=[{"type": "PreciseBNHook"}])"})),
              testing::ContainsRegex("after_train_epoch:[^\n]*EvalHook[^\n]*PreciseBNHook"));
  EXPECT_THAT(order(recipe("mmcv", {R"(custom_hooks=[{"type": "PreciseBNHook"}])"})),
              testing::ContainsRegex("after_train_epoch:[^\n]*PreciseBNHook[^\n]*EvalHook"));
  EXPECT_THAT(order(recipe("mmengine", {R"(custom_hooks=[{"type": "PreciseBNHook"}])"})),
              testing::ContainsRegex("after_train_iter:[^\n]*OptimizerHook[^\n]*IterTimerHook[^\n]*PreciseBNHook[^\n]*"
                                     "TextLoggerHook[^\n]*CheckpointHook[^\n]*EvalHook"));
}

TEST_F(UpstreamScripts, MmenginesOwnWrapperAloneKeepsBuffersApart) {
  const auto buffers_of_rank_1 = [](const Strings& options) {
    fs::remove_all("run");
    recipe("mmengine", options, {{"train_cfg.max_epochs", 1}});
    EXPECT_EQ(run_hookline({"train", "exp.json", "--no-validate", "--nproc", "2"}).status, 0);
    return tensors_in(read_pth("run/latest.pth").at("hookline").at("ranks").at("1").at("Runner").at("buffers"));
  };
  EXPECT_GT(distance(buffers_of_rank_1({}), buffers_of_rank_1({"model_wrapper_cfg.type=MMDistributedDataParallel"})),
            0);
}

TEST_F(UpstreamScripts, MmenginesResumeFromCountsOnlyIfItIsThereOrWasGivenAsAFlag) {
  const std::string stale = "resume_from=nowhere.pth";
  EXPECT_THAT(log_of([&] { EXPECT_EQ(first_iteration(recipe("mmengine", {stale})), 0); }),
              HasSubstr("resume_from: has no effect"));
  EXPECT_EQ(first_iteration(recipe("mmengine", {stale, "resume=true"})), 9);
  EXPECT_EQ(first_iteration(recipe("mmengine", {"auto_resume=false", "resume=true"})), 9);
  EXPECT_EQ(first_iteration(recipe("mmengine", {stale, "resume=true", "load_from=run/epoch_2.pth"})), 6);
  EXPECT_THAT(log_of([] { EXPECT_EQ(first_iteration(recipe("mmengine", {"resume_from=run/epoch_1.pth"})), 3); }),
              HasSubstr("resume_from: takes effect here"));

  recipe("mmengine", {stale});
  for (const char* flag : {"--resume-from", "--resume"}) {
    const Finished mistyped = run_hookline({"train", "exp.json", flag, "typo.pth"});
    EXPECT_NE(mistyped.status, 0);
    EXPECT_THAT(mistyped.err, HasSubstr("typo.pth"));
  }
}

TEST_F(UpstreamScripts, ARecipeWithOnlyItsTestSectionsGivesTheWholeRecipesScores) {
  const auto scores = [](const Config& config) {
    const auto registries = builtin_registries();
    Dict found;
    for (const auto& [name, score] : Recipe(config, *registries, {.tests = true}).test("run/latest.pth"))
      found.set(name, score);
    return to_json(found);
  };
  const Strings older{"optimizer=None", "optimizer_config=None", "lr_config=None", "data.train=None"};
  const Strings newer{"optim_wrapper=None", "train_dataloader=None", "train_cfg=None", "param_scheduler=None"};
  for (const std::string dialect : {"mmcv", "easycv", "mmengine"}) {
    SCOPED_TRACE(dialect);
    fs::remove_all("run");
    const Value whole = recipe(dialect).peek();
    train(recipe(dialect));
    const std::string expected = scores(recipe(dialect));
    const Strings& untrained = dialect == "mmengine" ? newer : older;
    Dict moved;
    if (dialect == "mmengine") moved = {{"test_dataloader", whole.at("val_dataloader")}, {"val_dataloader", nullptr}};
    if (dialect == "mmcv") moved = {{"data.test", whole.at("data").at("val")}, {"data.val", nullptr}};
    // EasyCV's own test never reads data.test.
    if (dialect == "easycv") moved = {{"data.test", Dict{{"type", "Nothing"}}}};
    for (const Dict& changes : {Dict{}, moved}) {
      EXPECT_EQ(Recipe(recipe(dialect, untrained, changes), *builtin_registries(), {.tests = true}).dialect(), dialect);
      EXPECT_EQ(scores(recipe(dialect, untrained, changes)), expected);
      EXPECT_THAT(failure_of<ConfigError>([&] { train(recipe(dialect, untrained, changes)); }),
                  HasSubstr("use `hookline test`"));
    }
  }
}

}  // namespace
}  // namespace hookline::test
