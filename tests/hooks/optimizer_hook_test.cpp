// What EasyCV's hook does soundly is in recipe/parity_test.cpp. These are the cases in which we do otherwise.

#include <hookline/hooks/optimizer_hook.h>

#include <hookline/formats/pth.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using OptimizerHookTest = Scratch;
constexpr const char* kAmp = "optimizer_config.type=AMPFP16OptimizerHook";

/// What a run looked like after each iteration.
struct History {
  History(const Strings& options, const Prepare& prepare = nullptr) {
    log = log_of([&] {
      train(small_recipe(options), [&](Runner& runner) {
        runner.on(Event::before_run, 50, [&](Runner& now) { weights.push_back(copy_weights(now)); });
        runner.on(Event::after_train_iter, 50, [&](Runner& now) { weights.push_back(copy_weights(now)); });
        runner.on(Event::after_optimizer_step, 50, [&](Runner& now) { updates[now.iter()] = now.last_update(); });
        if (prepare) prepare(runner);
      });
    });
  }

  bool changes(int iter, const char* name = "layers.0.weight") const {
    return !weights[iter].at(name).equal(weights[iter + 1].at(name));
  }

  std::vector<TensorMap> weights;
  std::map<int64_t, UpdateReport> updates;
  std::string log;
};

Prepare add_loss_at(int64_t iter, const std::function<at::Tensor(const at::Tensor&)>& term) {
  return [=](Runner& runner) {
    runner.on(Event::before_backward, 50, [=](Runner& now) {
      if (now.iter() == iter || iter < 0) now.add_loss("bad", term(now.parameters().at("layers.0.weight").value));
    });
  };
}

at::Tensor infinite_loss(const at::Tensor& weight) { return weight.abs() * INFINITY; }
at::Tensor finite_loss_with_nan_gradient(const at::Tensor& weight) { return (weight * 0).sqrt(); }

TEST_F(OptimizerHookTest, WindowsCrossEpochsAndTheLastPartialOneIsDroppedAloud) {
  const History dropped({"optimizer_config.update_interval=4"});
  for (int iter = 0; iter < 30; ++iter) EXPECT_EQ(dropped.changes(iter), iter % 4 == 3) << iter;
  EXPECT_THAT(dropped.log, HasSubstr("The last 2 iterations are fewer than the update_interval of 4"));
  const History flushed({"optimizer_config.update_interval=4", "optimizer_config.flush_last_accumulation=true"});
  EXPECT_TRUE(flushed.changes(29));
  EXPECT_THAT(flushed.log, Not(HasSubstr("dropped")));
}

TEST_F(OptimizerHookTest, AnIgnoredKeyStandsStillDespiteDecayAndMomentum) {
  const History history({"optimizer_config.ignore_key=layers.1", "optimizer_config.ignore_key_epoch=2"});
  for (int iter = 0; iter < 30; ++iter) EXPECT_EQ(history.changes(iter, "layers.1.bias"), iter >= 20) << iter;
}

TEST_F(OptimizerHookTest, AMultipliedParameterWithoutAGradientIsLeftAlone) {
  for (const char* each : {"optimizer_config.multiply_each_micro_step=true", kAmp}) {
    const History history(
        {R"(optimizer_config={"ignore_key": "2.bias", "ignore_key_epoch": 9, "multiply_key": "bias", "multiply_rate": 2})",
         each});
    EXPECT_FALSE(history.changes(29, "layers.2.bias"));
    EXPECT_TRUE(history.changes(29, "layers.1.bias"));
  }
}

TEST_F(OptimizerHookTest, TheAmpHookTakesEveryOptionAndEveryFormOfLossScale) {
  const std::string all = R"(optimizer_config={"update_interval": 3, "grad_clip": {"max_norm": 0.2, "norm_type": "inf"},
      "multiply_key": ["layers.0"], "multiply_rate": [4], "ignore_key": ["2.bias"], "ignore_key_epoch": [1]})";
  const TensorMap fp32 = train(small_recipe({all}));
  for (const auto& [scale, expected] :
       {std::pair{"8", 8}, {"16.0", 16}, {"dynamic", 65536}, {R"({"init_scale": 4})", 4}}) {
    const History history({all, kAmp, "optimizer_config.opt_level=O0", concat("optimizer_config.loss_scale=", scale)});
    EXPECT_EQ(history.updates.at(29).loss_scale, expected);
    EXPECT_LT(distance(history.weights.back(), fp32), 1e-6);
  }
}

TEST_F(OptimizerHookTest, WarnsOfOptionsThatWillNotDoWhatTheyPromise) {
  const History history(
      {R"(optimizer={"type": "Adam"})", R"(optimizer_config={"multiply_key": "bias", "multiply_rate": 2,
      "bucket_size_mb": 5, "coalesce": false})"});
  EXPECT_THAT(history.log, Mentions("lr_mult", "bucket_size_mb: has no effect", "coalesce: has no effect"));
}

TEST_F(OptimizerHookTest, RefusesOptionsThatWouldDoNothing) {
  const auto failure = [](const std::string& options) {
    return failure_of<ConfigError>([&] { train(small_recipe({"optimizer_config=" + options})); });
  };
  EXPECT_THAT(failure(R"({"ignore_key": ["head"], "ignore_key_epoch": [1]})"),
              Mentions("ignore_key", "\"head\" matches no", "layers.0.weight"));
  EXPECT_THAT(failure(R"({"multiply_key": ["head"], "multiply_rate": [1]})"), Mentions("multiply_key", "matches no"));
  EXPECT_THAT(failure(R"({"ignore_key": ["a", "b"], "ignore_key_epoch": 1})"), Mentions("ignore_key_epoch", "each"));
  EXPECT_THAT(failure(R"({"multiply_key": "bias"})"), Mentions("multiply_rate", "each"));
  EXPECT_THAT(failure(R"({"update_interval": 0})"), Mentions("update_interval", "at least 1"));
}

TEST_F(OptimizerHookTest, ANonFiniteLossDropsItsBatchAndTheWindowOnlyIfItEndsThere) {
  const Strings options{"optimizer_config.update_interval=2"};
  const History inside(options, add_loss_at(2, infinite_loss));
  EXPECT_TRUE(inside.changes(3));
  const History at_the_end(options, add_loss_at(3, infinite_loss));
  EXPECT_FALSE(at_the_end.changes(3));
  EXPECT_EQ(at_the_end.updates.at(3).skip, Skip::non_finite_loss);
  EXPECT_TRUE(at_the_end.updates.at(5).reason().empty());
}

TEST_F(OptimizerHookTest, UnderAmpANonFiniteLossSkipsTheUpdateAndBacksOff) {
  const History history({kAmp, "optimizer_config.loss_scale.init_scale=64"}, add_loss_at(3, infinite_loss));
  EXPECT_FALSE(history.changes(3));
  EXPECT_EQ(history.updates.at(3).skip, Skip::non_finite_loss);
  EXPECT_EQ(history.updates.at(4).loss_scale, 32);
}

TEST_F(OptimizerHookTest, ANonFiniteGradientSkipsTheUpdate) {
  const History history({}, add_loss_at(3, finite_loss_with_nan_gradient));
  EXPECT_EQ(distance(history.weights[3], history.weights[4]), 0);
  EXPECT_EQ(history.updates.at(3).reason(), "non-finite gradient");
  EXPECT_TRUE(history.changes(4));
}

TEST_F(OptimizerHookTest, ABadBatchLeavesBatchNormAsItWas) {
  const auto expect_only_undone = [](const History& history, int bad_iter) {
    for (const char* name : {"norms.0.running_mean", "norms.1.running_var", "norms.0.num_batches_tracked"}) {
      EXPECT_TRUE(history.changes(bad_iter - 1, name)) << name;
      EXPECT_FALSE(history.changes(bad_iter, name)) << name;
    }
    EXPECT_EQ(distance(history.weights.back(), history.weights.back()), 0);  // No NaN.
  };
  const std::string norm = "model.norm_cfg.type=BN1d";
  for (const char* hook : {"optimizer_config={}", kAmp, "fp16.opt_level=O3", "optimizer_config.update_interval=4"}) {
    SCOPED_TRACE(hook);
    expect_only_undone(History({norm, hook, "data.train.inputs=data/x_nan.npy"}), 1);
  }
  for (const char* hook : {"optimizer_config={}", "optimizer_config.update_interval=4"}) {
    expect_only_undone(History({norm, hook}, add_loss_at(2, finite_loss_with_nan_gradient)), 2);
  }
  const auto overflow_the_variance = [](Runner& runner) {
    runner.on(Event::before_train_iter, 50, [](Runner& now) {
      if (now.iter() == 2) now.batch().at("inputs") *= 1e25;
    });
  };
  expect_only_undone(History({norm}, overflow_the_variance), 2);
}

TEST_F(OptimizerHookTest, ARunOfSkipsFailsAndLeavesTheLastCheckpoint) {
  const auto poison_from_epoch_two = [](Runner& runner) {
    runner.on(Event::before_train_iter, 50, [](Runner& now) {
      if (now.epoch() >= 1) now.batch().at("inputs") *= NAN;
    });
  };
  for (const char* hook : {"optimizer_config.type=OptimizerHook", kAmp}) {
    const Config config = small_recipe(
        {hook, "runner.max_epochs=20", "checkpoint_config.interval=1", "checkpoint_config.max_keep_ckpts=1"});
    EXPECT_THAT(failure_of([&] { train(config, poison_from_epoch_two); }),
                Mentions("100 updates in a row", "iteration 110"));
    const TensorMap saved = tensors_in(read_pth("run/epoch_1.pth").at("state_dict"));
    EXPECT_EQ(distance(saved, train(small_recipe({hook, "runner.max_epochs=1", "work_dir=good"}))), 0);
  }
}

TEST_F(OptimizerHookTest, LogsTheUndividedLossAndTheNormBeforeClipping) {
  const auto logged_at = [](int64_t iter, const Strings& options) {
    Scalars logged;
    train(small_recipe(options), [&](Runner& runner) {
      runner.on(Event::after_train_iter, 50, [&](Runner& now) {
        if (now.iter() == iter) (logged = now.log_buffer().latest()).set("output", now.loss());
      });
    });
    return logged;
  };
  const Scalars plain = logged_at(0, {"optimizer_config.grad_clip.max_norm=1e-3"});
  const Scalars accumulated = logged_at(0, {"optimizer_config.update_interval=4"});
  EXPECT_EQ(accumulated.at("loss"), plain.at("loss"));
  EXPECT_EQ(accumulated.at("output"), plain.at("loss"));
  EXPECT_GT(plain.at("grad_norm"), 0.1);
}

TEST_F(OptimizerHookTest, HooksSeeUnscaledGradientsAndMayChangeThem) {
  const auto first_gradient = [](const Strings& options) {
    TensorMap seen;
    const History history(options, [&](Runner& runner) {
      runner.on(Event::before_optimizer_step, 50, [&](Runner& now) {
        if (seen.empty()) seen.set("grad", now.gradient("layers.2.weight").clone());
        now.gradient("layers.1.bias").zero_();
      });
    });
    EXPECT_FALSE(history.changes(29, "layers.1.bias"));
    return seen;
  };
  const TensorMap exact = first_gradient({"optimizer.weight_decay=0"});
  const TensorMap unscaled = first_gradient({"optimizer.weight_decay=0", "fp16.opt_level=O2", "fp16.loss_scale=1024"});
  EXPECT_EQ(unscaled.at("grad").scalar_type(), at::kFloat);
  EXPECT_LT(distance(unscaled, exact), 1e-3);
}

TEST_F(OptimizerHookTest, ASubclassOverridesOneStep) {
  struct OncePerEpoch : OptimizerHook {
    bool should_update(Runner& runner) override { return end_of_epoch(runner); }
  };
  const History history({"optimizer_config=None"},
                        [](Runner& runner) { runner.register_hook(std::make_shared<OncePerEpoch>()); });
  for (int iter = 0; iter < 30; ++iter) EXPECT_EQ(history.changes(iter), iter % 10 == 9) << iter;
}

}  // namespace
}  // namespace hookline::test
