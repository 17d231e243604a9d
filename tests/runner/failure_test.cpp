// A run that fails saves first, and its resume ends where an unbroken run does.

#include <hookline/data/loader.h>
#include <hookline/formats/pth.h>
#include <hookline/runner/event.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Failure = Scratch;

constexpr const char* kByIteration = R"(runner={"type": "IterBasedRunner", "max_iters": 30})";

/// With dropout, BatchNorm, an average, evaluations, and no checkpoint before the end.
Config fragile_recipe(Strings options, const Strings& more = {}) {
  options.insert(options.begin(),
                 {"model.dropout=0.2", "model.norm_cfg.type=BN1d", "data.shuffle=true",
                  R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
                  R"(custom_hooks=[{"type": "EMAHook", "momentum": 0.1, "priority": "LOWEST"}])",
                  R"(lr_config={"policy": "CosineAnnealing", "by_epoch": false, "min_lr": 0})"});
  options.insert(options.end(), more.begin(), more.end());
  return small_recipe(options);
}

Prepare throwing_in(Event event, Priority priority, int64_t from_iter) {
  return [=](Runner& runner) {
    runner.on(event, priority, [=](Runner& now) {
      if (now.iter() >= from_iter) throw Error("out of tea");
    });
  };
}

std::string log_of_failure(const Config& config, const Prepare& prepare) {
  fs::remove_all("run");
  return log_of([&] { EXPECT_THAT(failure_of([&] { train(config, prepare); }), HasSubstr("out of tea")); });
}

TensorMap last_weights() { return tensors_in(read_pth("run/latest.pth").at("state_dict")); }
int64_t last_iter() { return read_pth("run/latest.pth").at("meta").at("iter").integer(); }

TEST_F(Failure, InAnyEventIsSavedAndResumedToTheBit) {
  for (const Strings& variant : std::vector<Strings>{{"workflow=[[train,1],[val,1]]"},
                                                     {kByIteration, "evaluation.interval=7", "fp16.opt_level=O2"}}) {
    fs::remove_all("run");
    const TensorMap straight = train(fragile_recipe(variant));
    const TensorMap average = last_weights();
    for (const Event event :
         {Event::before_train_epoch, Event::before_train_iter, Event::before_backward, Event::before_optimizer_step,
          Event::after_optimizer_step, Event::after_train_iter, Event::after_train_epoch, Event::before_val_epoch,
          Event::before_val_iter, Event::after_val_iter, Event::after_val_epoch, Event::after_run}) {
      if (variant.size() > 1 && contains(name_of(event), "train_epoch")) continue;
      for (const Priority priority : {Priority::HIGHEST, Priority::LOWEST}) {
        SCOPED_TRACE(concat(variant.front(), ' ', name_of(event), ' ', priority.name()));
        const std::string log = log_of_failure(fragile_recipe(variant), throwing_in(event, priority, 13));
        EXPECT_THAT(log, HasSubstr("add --resume-from run/" + fs::read_symlink("run/latest.pth").string()));
        EXPECT_GE(last_iter(), 13);
        EXPECT_EQ(distance(train(fragile_recipe(variant, {"auto_resume=true"})), straight), 0);
        EXPECT_EQ(distance(last_weights(), average), 0);
      }
    }
  }
}

TEST_F(Failure, WhileGradientsAccumulateIsExactUnlessTheirSumIsSpoilt) {
  const Strings options{"optimizer_config.update_interval=4", "checkpoint_config.interval=1"};
  const TensorMap straight = train(fragile_recipe(options));
  for (const Event event : {Event::before_backward, Event::after_train_iter, Event::before_optimizer_step}) {
    const std::string log = log_of_failure(fragile_recipe(options), throwing_in(event, Priority::LOW, 14));
    const bool is_spoilt = event == Event::before_optimizer_step;
    EXPECT_EQ(contains(log, "Saved run/iter_15.pth after 15 iterations. It is not exact"), is_spoilt) << log;
    EXPECT_EQ(last_iter(), is_spoilt ? 10 : event == Event::before_backward ? 14 : 15);
    if (is_spoilt) {
      EXPECT_THAT(log_of([&] { train(fragile_recipe(options, {"resume_from=run/iter_15.pth", "work_dir=other"})); }),
                  Mentions("not exact", "gradients accumulated"));
    }
    EXPECT_EQ(distance(train(fragile_recipe(options, {"auto_resume=true"})), straight), 0);
  }
}

TEST_F(Failure, OfAnEvaluationIsMadeUpForByTheResume) {
  const Strings options{"evaluation.interval=3", "evaluation.save_best=auto"};
  log_of_failure(fragile_recipe(options), throwing_in(Event::after_val_iter, 50, 0));
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_3.pth", "latest.pth"));
  EXPECT_THAT(log_of([&] { train(fragile_recipe(options, {"auto_resume=true"})); }), HasSubstr("Epoch(val) [3]"));
  EXPECT_THAT(files_in("run"), ElementsAre(testing::EndsWith("_epoch_3.pth"), "epoch_3.pth", "latest.pth"));
}

TEST_F(Failure, OnABrokenSampleIsSavedEvenWithoutACheckpointHook) {
  struct Breaking : Loader {
    int64_t size() const override { return 10; }
    void start(const Pass& /*pass*/) override {}
    Batch next() override { return ++count < 5 ? Batch{{"x", at::ones({1})}} : throw Error("out of tea"); }
    int count = 0;
  };
  Runner runner(std::make_shared<LooseParameters>(std::vector{at::ones({2})}), {.work_dir = "run", .device = "cpu"});
  std::string seen;
  runner.at_exit([&] { seen = concat(last_iter(), ' ', message_of(runner.error())); });
  failure_of([&] { runner.run(std::make_shared<Breaking>()); });
  EXPECT_EQ(seen, "4 out of tea");
}

TEST_F(Failure, NeverPutsABrokenStateInTheWayOfAGoodOne) {
  const Config config = small_recipe({"checkpoint_config.interval=1", "checkpoint_config.max_keep_ckpts=1"});
  const auto spoiling = [](Event event, double value) {
    return [=](Runner& runner) {
      runner.on(event, Priority::LOW, [=](Runner& now) {
        if (now.iter() < 13) return;
        now.parameters().at("layers.0.bias").set_weight(at::full({8}, value));
        throw Error("out of tea");
      });
    };
  };
  EXPECT_THAT(log_of_failure(config, spoiling(Event::after_train_iter, NAN)),
              Mentions("not finite", "--resume-from run/epoch_1.pth"));
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_1.pth", "latest.pth"));
  EXPECT_THAT(log_of_failure(config, spoiling(Event::before_optimizer_step, 1)), HasSubstr("had already changed"));
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_1.pth", "iter_13.pth", "latest.pth"));
  EXPECT_EQ(last_iter(), 10);
}

TEST_F(Failure, OfAHookThatCannotSaveStillLeavesTheWeights) {
  struct Mute : Hook {
    void serialize(State& /*state*/) override { throw Error("out of tea"); }
  };
  const TensorMap straight = train(small_recipe());
  for (const Prepare& prepare : {throwing_in(Event::before_save_checkpoint, 50, 0),
                                 Prepare([](Runner& runner) { runner.register_hook(std::make_shared<Mute>()); })}) {
    EXPECT_THAT(log_of_failure(small_recipe(), prepare), HasSubstr("--resume-from run/epoch_3.pth"));
    EXPECT_EQ(distance(tensors_in(read_pth("run/epoch_3.pth").at("state_dict")), straight), 0);
  }
}

}  // namespace
}  // namespace hookline::test
