#include <fstream>

#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/pth.h>
#include <hookline/hooks/precise_bn_hook.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using SmallHooks = Scratch;

constexpr const char* kValidation =
    R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})";

/// The epochs that a run lasts if its validations give these scores.
int64_t epochs_with(const std::string& options, const std::vector<double>& scores) {
  int64_t epochs = 0;
  const std::string hook =
      concat(R"(custom_hooks=[{"type": "EarlyStoppingHook", "monitor": "my_loss", )", options, "}]");
  train(small_recipe({kValidation, hook, concat("runner.max_epochs=", scores.size())}), [&](Runner& runner) {
    runner.on(Event::after_val_iter, 50, [&](Runner& now) { now.log_scalar("my_loss", scores.at(now.epoch())); });
    runner.on(Event::after_run, 50, [&](Runner& now) { epochs = now.epoch(); });
  });
  return epochs;
}

TEST_F(SmallHooks, EarlyStoppingCountsValidationsThatGainTooLittle) {
  EXPECT_EQ(epochs_with(R"("patience": 2)", {5, 4.95, 4, 3.95, 3.92, 1, 1}), 5);
  EXPECT_EQ(epochs_with(R"("patience": 2, "rule": "greater")", {5, 6, 7, 8}), 4);
  EXPECT_EQ(epochs_with(R"("stopping_threshold": 3)", {5, 2, 1}), 2);
  EXPECT_EQ(epochs_with(R"("patience": 9)", {5, NAN, 1}), 2);
}

TEST_F(SmallHooks, EasyCvKeepsTheBestAndExports) {
  const TensorMap trained = train(small_recipe(
      {kValidation, "checkpoint_sync_export=true", "export.export_neck=true", "epochs=2", "runner.max_epochs=${epochs}",
       R"(eval_pipelines=[{"mode": "test", "evaluators": [{"type": "ClsEvaluator", "topk": 1}]}])"}));
  EXPECT_THAT(files_in("run"), ElementsAre("ClsEvaluator_neck_top1_best.pth", "epoch_2.pth", "latest.pth"));
  EXPECT_EQ(distance(tensors_in(read_pth("run/epoch_2_export.pt").at("state_dict")), trained), 0);
}

TEST_F(SmallHooks, BuffersAreTheSameOnAllRanksAfterEitherHook) {
  write_job_recipe({"model.norm_cfg.type=BN1d"});
  const auto ranks_differ = [](const Value& saved) { return !saved.at("hookline").get("ranks").is_null(); };
  EXPECT_TRUE(ranks_differ(train_job(kDdp, "run")));
  for (const char* type : {"SyncBuffersHook", "PreciseBNHook"}) {
    EXPECT_FALSE(ranks_differ(train_job(kFsdp, "run", {concat(R"(custom_hooks=[{"type": ")", type, "\"}]")}))) << type;
  }
}

/// Fails in the second batch that it sees after an epoch.
struct FailsAfterTheEpoch final : Model {
  FailsAfterTheEpoch() : norm(register_module("norm", torch::nn::BatchNorm1d(1))) {}
  TensorMap loss(const Batch& batch) override {
    if (!at::GradMode::is_enabled() && ++extra_batches == 2) throw Error("a broken batch");
    return {{"loss", norm(batch.at("x")).square().mean()}};
  }
  torch::nn::BatchNorm1d norm;
  int extra_batches = 0;
};

TEST_F(SmallHooks, AFailureInPreciseBnLeavesTheStatisticsAsTheyWere) {
  const auto model = std::make_shared<FailsAfterTheEpoch>();
  Runner runner(model, {.work_dir = "run", .device = "cpu"});
  runner.register_hook(make<PreciseBnHook>());
  at::Tensor before;
  runner.on(Event::after_train_epoch, 0, [&](Runner& /*now*/) { before = model->norm->running_mean.clone(); });
  const auto data = std::make_shared<TensorDataset>(TensorMap{{"x", at::arange(8.0).view({8, 1})}});
  EXPECT_THAT(failure_of([&] { runner.run(std::make_shared<DataLoader>(data, LoaderOptions{.batch_size = 2})); }),
              HasSubstr("a broken batch"));
  EXPECT_TRUE(read_pth("run/latest.pth").at("state_dict").at("norm.running_mean").tensor().equal(before));
}

TEST_F(SmallHooks, EmptyCacheHandsFreedMemoryBack) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer brings its own heap";
#endif
  const auto resident_pages = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages;
  };
  int64_t before = 0;
  train(small_recipe({"runner.max_epochs=1", R"(custom_hooks=[{"type": "EmptyCacheHook"}])"}),
        [&](Runner& runner) {
          runner.on(Event::after_train_epoch, 0, [&](Runner& /*now*/) {
            at::ones({16'000'000}).sum();
            before = resident_pages();
          });
          runner.on(Event::after_train_epoch, 100,
                    [&](Runner& /*now*/) { EXPECT_GT((before - resident_pages()) * getpagesize(), 50'000'000); });
        },
        {.keep_freed_memory = true});
}

TEST_F(SmallHooks, TheTraceHasEachHookAndTheLogTheThroughput) {
  train(small_recipe({"log_config.interval=10", R"(custom_hooks=[{"type": "ThroughputHook", "warmup_iters": 2},
      {"type": "ProfilerHook", "by_epoch": false, "profile_times": 4, "json_trace_path": "traces/one.json"}])"}));
  OrderedMap<int> counts;
  const Value trace = parse_json(read_file("traces/one.json"));
  for (const Value& span : trace.at("traceEvents").list()) {
    EXPECT_GE(span.at("dur").real(), 0);
    ++counts[concat(span.at("name").text(), ' ', span.at("cat").text())];
  }
  for (const char* name :
       {"OptimizerHook after_train_iter", "ThroughputHook before_train_iter", "forward runner", "data runner"}) {
    EXPECT_EQ(counts[name], 4) << name;
  }
  EXPECT_GT(logged_records("run").at(0).at("avg throughput").real(), 0);
}

}  // namespace
}  // namespace hookline::test
