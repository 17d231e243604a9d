// How often the host waits in an iteration, and how many operators it launches.

#include <hookline/tests/simulated_cuda/tests/recipes.h>

namespace hookline::test {
namespace {

class SimulatedBudgets : public Scratch {
 protected:
  /// Rank 0's counts for each batch.
  static List counts_of(const Layout& layout, const Strings& options) {
    train_job(layout, "run", Strings{R"(custom_hooks=[{"type": "CountsDeviceWork"}])"} + options);
    List counts;
    for (const std::string& line : split(read_file("run/counts0"), '\n')) {
      if (!line.empty()) counts.push_back(parse_json(line));
    }
    return counts;
  }

  /// The most of each count in an iteration. The first also sets the run up.
  static Scalars steady_counts(const Layout& layout, const Strings& options) {
    const List counts = counts_of(layout, options);
    EXPECT_EQ(counts.size(), 4);
    Scalars most;
    for (const Value& iteration : counts | std::views::drop(1)) {
      for (const auto& [name, count] : iteration.dict()) most[name] = std::max(most[name], count.real());
    }
    std::cout << "counts: " << layout << ' ' << (options.empty() ? "" : options.back()) << ": " << most.at("waits")
              << " waits, " << most.at("operators") << " operators\n";
    return most;
  }

  static constexpr const char* kAmp = R"(fp16={"loss_scale": "dynamic"})";
};

TEST_F(SimulatedBudgets, TheHostDoesNotWaitForTheCurrentIteration) {
  write_gpu_recipe({kNarrowResNet50});
  const Strings recipe{R"(model.train_cfg.augments=[{"type": "Mixup", "alpha": 1}, {"type": "CutMix", "alpha": 1}])",
                       R"(model.head.loss={"type": "CrossEntropyLoss", "class_weight": [1, 2, 3]})",
                       R"(optimizer={"type": "AdamW", "lr": 1e-3, "_delete_": true})",
                       "optimizer_config.grad_clip.max_norm=1"};
  for (const Layout& layout : {kLone, kDdp, kFsdp}) {
    for (const Strings& options : {Strings{}, recipe + Strings{kAmp}}) {
      const Scalars counts = steady_counts(layout, options);
      EXPECT_EQ(counts.at("waits"), 0) << layout << join(options);
      EXPECT_EQ(counts.at("uploads_on_other_streams"), 2);
    }
  }
  for (const Strings& options : {recipe, {kAmp}, {"micro_batch=auto"}, {kNarrowVit, "fp16.opt_level=O2"}})
    EXPECT_EQ(steady_counts(kLone, options).at("waits"), 0) << join(options);
}

TEST_F(SimulatedBudgets, AccumulationWaitsOnlyInFp32AndOnceInAMicroBatch) {
  write_gpu_recipe({kNarrowResNet50, "optimizer_config.update_interval=2"});
  const List fp32 = counts_of(kDdp, {});
  EXPECT_EQ(fp32.at(2).at("waits").integer(), 1);
  EXPECT_EQ(fp32.at(3).at("waits").integer(), 0);
  const List amp = counts_of(kLone, {kAmp});
  EXPECT_EQ(amp.at(2).at("waits").integer() + amp.at(3).at("waits").integer(), 0);
}

TEST_F(SimulatedBudgets, AnEvaluationBatchNeedsNoCollectiveAndNoWait) {
  write_gpu_recipe({kNarrowResNet50, "no_validate=false", R"(evaluation.metric=["accuracy", "f1_score"])"});
  const List counts = counts_of(kDdp, {});
  ASSERT_EQ(counts.size(), 8);
  for (const Value& batch : counts | std::views::drop(5))
    EXPECT_EQ(batch.at("collectives").integer() + batch.at("waits").integer(), 0) << to_json(batch);
}

TEST_F(SimulatedBudgets, SyncBnLambAndRmspropLaunchFewOperators) {
  write_gpu_recipe({kNarrowResNet50});
  const Scalars synchronized = steady_counts(kDdp, {"sync_bn=true"});
  EXPECT_LE(synchronized.at("operators"), 1100);
  EXPECT_EQ(synchronized.at("waits"), 0);
  // With paramwise options, each parameter has a group of its own.
  const auto optimizer = [](const char* type) {
    return concat(
        R"(optimizer={"_delete_": true, "lr": 1e-4, "weight_decay": 0.01, "paramwise_cfg": {"bias_lr_mult": 2}, "type": ")",
        type, "\"}");
  };
  EXPECT_LE(steady_counts(kLone, {optimizer("Lamb")}).at("operators"), 750);
  EXPECT_LE(steady_counts(kLone, {optimizer("RMSprop")}).at("operators"), 700);
}

TEST_F(SimulatedBudgets, OffloadedShardsAreCopiedByBlockFromPinnedMemory) {
  write_gpu_recipe({kNarrowVit});
  const Scalars counts = steady_counts(kFsdp, {"model_wrapper_cfg.cpu_offload=true"});
  constexpr int kUnits = 4;  // The root, and three layers.
  EXPECT_LE(counts.at("uploads"), 2 + 2 * kUnits);
  EXPECT_LE(counts.at("downloads"), 2 + kUnits);
  EXPECT_LE(counts.at("waits"), 2);  // For the loss and the gradients, as the CPU makes the update.
}

}  // namespace
}  // namespace hookline::test
