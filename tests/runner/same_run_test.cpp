// A resume is the same run, or says how it differs.

#include <ATen/Parallel.h>

#include <hookline/core/json.h>
#include <hookline/core/scope_exit.h>
#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/pth.h>
#include <hookline/hooks/checkpoint_hook.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/param_scheduler.h>
#include <hookline/optim/sgd.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using SameRun = Scratch;

constexpr const char* kValidated =
    R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})";

std::string log_of_resume(Strings options, const RecipeOptions& flags = {}, const Prepare& prepare = nullptr) {
  options.insert(options.begin(), {"resume_from=run/latest.pth", "work_dir=resumed"});
  return log_of([&] { train(small_recipe(options), prepare, flags); });
}

Value lacking(const Value& members, const char* key) {
  Dict rest = members.dict();
  rest.erase(key);
  return rest;
}

/// Makes the checkpoint what one is that has none of the optional keys.
void strip_checkpoint(const std::function<void(Dict& own, Dict& meta)>& change = nullptr) {
  Dict contents = read_pth("run/latest.pth").dict();
  Dict own = contents.at("hookline").dict();
  Dict meta = contents.at("meta").dict();
  for (const char* key : {"setup", "run_id", "ancestry", "stop_reason", "missed_events", "hook_tensors"})
    own.erase(key);
  if (meta.contains("fp16")) meta.set("fp16", lacking(meta.at("fp16"), "kind"));
  if (change) change(own, meta);
  contents.set("hookline", own);
  contents.set("meta", meta);
  write_pth(fs::canonical("run/latest.pth"), contents);
}

TEST_F(SameRun, EveryFlagIsCompared) {
  train(small_recipe({kValidated}), nullptr, {.mixed_precision = true});
  EXPECT_THAT(log_of_resume({kValidated}, {.mixed_precision = true}), Not(HasSubstr("differs")));
  EXPECT_THAT(log_of_resume({kValidated, "optimizer_config.type=AMPFP16OptimizerHook"}), Not(HasSubstr("differs")));
  EXPECT_THAT(log_of_resume({kValidated}), testing::ContainsRegex("precision: .O1: .* -> .fp32"));
  EXPECT_THAT(log_of_resume({kValidated}, {.mixed_precision = true, .evaluates = false}), HasSubstr("no_validate"));
  strip_checkpoint([](Dict& own, Dict& /*meta*/) { own.set("config", lacking(own.at("config"), "optimizer_config")); });
  EXPECT_THAT(log_of_resume({kValidated}, {.mixed_precision = true}), Not(HasSubstr("differs")));
  EXPECT_THAT(log_of_resume({kValidated}), HasSubstr(R"(precision: "mixed" -> "fp32")"));
}

TEST_F(SameRun, ThreadsClassesAndDataAreCompared) {
  const auto with_classes = [](const List& names) {
    return [=](Runner& runner) { runner.set_meta("CLASSES", names); };
  };
  ASSERT_TRUE(python_succeeds("np.save('x.npy', np.load('data/x.npy')); np.save('y.npy', np.load('data/y.npy'))"));
  const Strings data{"data.train.inputs=x.npy", "data.train.labels=y.npy"};
  train(small_recipe(data), with_classes({"ant", "bee", "cow"}));
  ASSERT_TRUE(python_succeeds("for name in 'x.npy', 'y.npy': np.save(name, np.load('data/' + name)[:-1])"));
  const int threads = at::get_num_threads();
  const ScopeExit restore([&] { at::set_num_threads(threads); });
  at::set_num_threads(threads + 1);
  EXPECT_THAT(log_of_resume(data, {}, with_classes({"ant", "cow", "wasp"})),
              Mentions(concat("threads: ", threads, " -> ", threads + 1), "samples: 80 -> 79",
                       R"(label 1 was "bee" and is now "cow")"));
}

TEST_F(SameRun, WithoutAConfigTheRunnerComparesWhatItCanSee) {
  const auto run = [](double lr, int interval) {
    Runner runner(std::make_shared<LooseParameters>(std::vector{at::ones({2})}), {.work_dir = "run", .device = "cpu"});
    runner.add_optimizer(make<Sgd>({{"lr", lr}}));
    runner.register_hook(make<OptimizerHook>({{"update_interval", interval}}));
    runner.register_hook(make<CheckpointHook>());
    runner.auto_resume();
    runner.run(std::make_shared<DataLoader>(std::make_shared<TensorDataset>(TensorMap{{"x", at::arange(2)}}),
                                            LoaderOptions{}));
  };
  run(0.5, 1);
  EXPECT_THAT(log_of([&] { run(0.5, 1); }), Not(HasSubstr("differs")));
  EXPECT_THAT(log_of([&] { run(0.25, 2); }), Mentions("lr: 0.5 -> 0.25", "update_interval: 1 -> 2"));
}

TEST_F(SameRun, ASectionThatIsSwitchedOffOrReplacedIsNoFault) {
  EXPECT_THAT(
      log_of([] { train(small_recipe({"lr_config=None", R"(optimizer={"_delete_": true, "type": "Adam"})"})); }),
      Not(HasSubstr("not used")));
}

TEST_F(SameRun, AdamIsNotAdamW) {
  for (const auto& [first, second] : {std::pair{"Adam", "AdamW"}, {"AdamW", "Adam"}}) {
    train(small_recipe({concat(R"(optimizer={"type": ")", first, "\"}")}));
    EXPECT_THAT(failure_of([&, &type = second] { log_of_resume({concat(R"(optimizer={"type": ")", type, "\"}")}); }),
                Mentions(concat(first, " and not ", second), "--load-from"));
  }
}

TEST_F(SameRun, OnlyADynamicScaleOfTheSameTypeIsTakenOver) {
  const auto scale_after_resume = [] {
    double scale = 0;
    log_of_resume({"fp16.loss_scale.init_scale=1024", "runner.max_epochs=4"}, {}, [&](Runner& runner) {
      runner.on(Event::after_optimizer_step, 50, [&](Runner& now) { scale = now.last_update().loss_scale; });
    });
    return scale;
  };
  for (const auto& [first, wanted] : {std::pair{"fp16.loss_scale=8", 1024},
                                      {"fp16.loss_scale.init_scale=8", 8},
                                      {R"(fp16={"dtype": "bfloat16", "loss_scale": {"init_scale": 8}})", 1024},
                                      {"fp16.dtype=bfloat16", 1024}}) {
    train(small_recipe({first}));
    EXPECT_EQ(scale_after_resume(), wanted) << first;
  }
  strip_checkpoint();
  EXPECT_EQ(scale_after_resume(), 1024);
}

Strings stopping_early(const std::string& options) {
  return {kValidated, "optimizer.lr=0", "runner.max_epochs=9", "evaluation.metric_options.topk=[1,2]",
          concat(R"(custom_hooks=[{"type": "EarlyStoppingHook", )", options, "}]")};
}

TEST_F(SameRun, ARunThatStoppedEarlyStaysStoppedUntilItsRuleChanges) {
  const std::string rule = R"("monitor": "accuracy_top-2", "patience": 2)";
  train(small_recipe(stopping_early(rule)));
  for (const bool is_stripped : {false, true}) {
    EXPECT_THAT(log_of_resume(stopping_early(rule)), AllOf(HasSubstr("stays stopped"), Not(HasSubstr("Epoch(val)"))));
    EXPECT_THAT(log_of_resume(stopping_early(R"("monitor": "accuracy_top-2", "patience": 4)")),
                HasSubstr("Stopping at epoch 5"));
    EXPECT_THAT(log_of_resume(stopping_early(R"("monitor": "accuracy_top-1", "patience": 2)")),
                Mentions("a new best begins", "Stopping at epoch 6"));
    if (is_stripped) break;
    EXPECT_THAT(log_of_resume(stopping_early(rule + R"(, "rule": "less")")), HasSubstr("Stopping at epoch 6"));
    strip_checkpoint([](Dict& own, Dict& /*meta*/) {
      Dict hooks = own.at("hooks").dict();
      const Value state = hooks.at("EarlyStoppingHook");
      hooks.set("EarlyStoppingHook", Dict{{"best", state.at("best")}, {"stale", state.at("stale")}});
      own.set("hooks", hooks);
    });
  }
  const Strings passed = stopping_early(R"("monitor": "accuracy_top-2", "stopping_threshold": 1)");
  train(small_recipe(passed));
  EXPECT_THAT(log_of_resume(passed), Mentions("stays stopped", "has passed 1"));
}

TEST_F(SameRun, TheBestIsOfTheEvaluationAndBeginsAnewUnderAnotherRule) {
  Strings options{kValidated,           "workflow=[[train,1],[val,1]]", "evaluation.interval=2",
                  "optimizer.lr=0",     "evaluation.save_best=auto",    "evaluation.metric_options.topk=[1,2]",
                  "runner.max_epochs=2"};
  train(small_recipe(options));
  EXPECT_THAT(files_in("run"), ElementsAre("best_accuracy_top-1_epoch_2.pth", "epoch_2.pth", "latest.pth"));
  options.back() = "runner.max_epochs=4";
  EXPECT_THAT(log_of_resume(options), Not(HasSubstr("The best")));
  options.emplace_back("evaluation.rule=less");
  EXPECT_THAT(log_of_resume(options), Mentions("a new best begins", "The best accuracy_top-1"));
}

TEST_F(SameRun, AnAutomaticBestMovesOnWhenItsMetricIsGone) {
  train(small_recipe({kValidated, "evaluation.save_best=auto", "evaluation.metric_options.topk=[1,2]"}));
  EXPECT_THAT(log_of_resume({kValidated, "evaluation.save_best=auto", "evaluation.metric_options.topk=[2]",
                             "runner.max_epochs=4"}),
              Mentions("no longer gives accuracy_top-1", "The best accuracy_top-2"));
}

TEST_F(SameRun, APlateauOfAnotherMetricBeginsAnew) {
  const auto watching = [](const char* monitor, const char* rule) {
    return builtin_registries()->param_schedulers.build(
        Config::from(Dict{{"type", "ReduceOnPlateauLR"}, {"monitor", monitor}, {"rule", rule}, {"patience", 0}}));
  };
  const auto first = watching("a", "less");
  first->sees_plateau({{"a", 1}});
  State saved;
  first->serialize(saved);
  for (const auto& [monitor, rule, is_same] :
       {std::tuple{"a", "less", true}, {"b", "less", false}, {"a", "greater", false}}) {
    const auto second = watching(monitor, rule);
    State loading(saved.fields());
    EXPECT_EQ(log_of([&] { second->serialize(loading); }).empty(), is_same);
    EXPECT_EQ(second->sees_plateau({{monitor, 1}}), is_same) << monitor << rule;
  }
}

TEST_F(SameRun, AReasonThatOnlyLooksLikeASignalIsNoInterruption) {
  for (const auto& [reason, is_signal] : {std::pair{"SIGMA has collapsed", false}, {"SIGHUP", true}}) {
    train(small_recipe({}), [&](Runner& runner) {
      runner.on(Event::after_train_iter, 50, [&](Runner& now) { now.request_stop(reason); });
      runner.on(Event::after_run, 50, [&](Runner& now) { EXPECT_EQ(now.is_interrupted(), is_signal); });
    });
  }
}

/// Holds tensors that share memory in every way, some of them made only once the run has begun.
struct Hoarder : Hook {
  void on_register(Runner& runner) override {
    flat = at::zeros({6}, runner.device());
    unsaved_half = flat.narrow(0, 3, 3);
    snapshot = runner.parameters().at("layers.0.bias").value.detach();
  }

  void serialize(State& state) override {
    state("flat", flat)("late", late)("parts", parts)("bias", bias)("row", row)("snapshot", snapshot)("leaf", leaf);
  }

  void before_train_iter(Runner& runner) override {
    if (!late.defined()) {
      late = at::zeros({2, 3}, runner.device());
      parts = {late, late.t(), late[1], late[0].expand({4, 3})};
      bias = runner.parameters().at("layers.1.bias").value;
      row = runner.parameters().at("layers.1.weight").value.detach()[2];
      snapshot = snapshot.clone();
      leaf = at::ones({1, 2, 2, 2}, runner.device()).contiguous(at::MemoryFormat::ChannelsLast).requires_grad_();
    }
    unsaved_half.add_(1);
    parts[1][2].add_(bias.detach().sum());
    parts[2].add_(flat.sum());
    row.mul_(0.9).add_(1e-4 * (late.sum() + parts[0].sum() + parts[3].sum() + snapshot.sum()));
  }

  at::Tensor flat, unsaved_half, late, bias, row, snapshot, leaf;
  std::vector<at::Tensor> parts;
};

using HookTensors = OnEachDevice;
ON_EACH_DEVICE(HookTensors);

TEST_P(HookTensors, ComeBackOnTheirDeviceAndShareWhatTheyDid) {
  std::shared_ptr<Hoarder> hook;
  const auto add = [&](Runner& runner) { runner.register_hook(hook = std::make_shared<Hoarder>()); };
  const TensorMap straight = train(small_recipe({device_option(), "checkpoint_config.interval=1"}), add);
  EXPECT_EQ(distance(train(small_recipe({device_option(), "resume_from=run/epoch_1.pth"}), add), straight), 0);
  EXPECT_EQ(hook->late.device(), device());
  EXPECT_TRUE(hook->bias.requires_grad() && hook->leaf.requires_grad() && hook->leaf.is_leaf());
  EXPECT_TRUE(hook->leaf.is_contiguous(at::MemoryFormat::ChannelsLast));
}

TEST_F(SameRun, TheWrittenConfigRepeatsARunThatWasResumedWithoutItsFlags) {
  write_small_recipe({"seed=None", "data.shuffle=true", "checkpoint_config.interval=1", kValidated});
  const auto repeats = [](const Strings& arguments) {
    EXPECT_EQ(run_hookline(arguments).status, 0);
    const Finished again = run_hookline({"train", "run/exp.json", "--work-dir", "again"});
    EXPECT_THAT(again.out, Not(HasSubstr("Epoch(val)")));
    const auto weights = [](const char* file) { return tensors_in(read_pth(file).at("state_dict")); };
    return again.status == 0 && distance(weights("run/latest.pth"), weights("again/latest.pth")) == 0;
  };
  EXPECT_TRUE(repeats({"train", "exp.json", "--fp16", "--no-validate", "--load-from", "data/init.pth"}));
  EXPECT_TRUE(repeats({"train", "exp.json", "--fp16", "--no-validate", "--resume-from", "run/epoch_1.pth"}));
  EXPECT_TRUE(parse_json(read_file("run/exp.json")).get("resume_from").is_null());
  EXPECT_TRUE(repeats({"train", "exp.json", "--no-validate", "--resume", "--cfg-options", "runner.max_epochs=4"}));
  EXPECT_THAT(run_hookline({"train", "run/exp.json", "--work-dir", "again", "--nproc", "2"}).err,
              Mentions("written_by_hookline", "ranks: 1 -> 2"));
}

}  // namespace
}  // namespace hookline::test
