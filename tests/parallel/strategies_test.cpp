// N ranks give the result of one process on the joined batch.

#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

constexpr double kRounding = 2e-5;
constexpr const char* kValidationData =
    R"(data.val={"type": "ArrayDataset", "inputs": "data/x_ragged.npy", "labels": "data/y_ragged.npy"})";

class Strategies : public OnEachDevice {
 protected:
  static void write_recipe(Strings overrides) {
    overrides.push_back(device_option());
    write_job_recipe(overrides);
  }

  static void expect_the_lone_result(const std::vector<Layout>& layouts, const Strings& overrides = {},
                                     double tolerance = kRounding) {
    const TensorMap wanted = all_tensors(train_job(kLone, "lone", overrides));
    for (const Layout& layout : layouts) {
      EXPECT_LE(distance(all_tensors(train_job(layout, concat(layout), overrides)), wanted), tolerance) << layout;
    }
  }

  static void expect_the_lone_log(const Layout& layout, const Strings& names) {
    const List wanted = logged_records("lone");
    const List got = logged_records(concat(layout));
    ASSERT_EQ(got.size(), wanted.size());
    for (const std::string& name : names) {
      int compared = 0;
      for (size_t i = 0; i < wanted.size(); ++i) {
        if (wanted[i].get(name).is_null()) continue;
        EXPECT_NEAR(got[i].at(name).real(), wanted[i].at(name).real(), 1e-4) << layout << ' ' << name << ' ' << i;
        ++compared;
      }
      EXPECT_GT(compared, 0) << name;
    }
  }
};
ON_EACH_DEVICE(Strategies);

TEST_P(Strategies, AnAwkwardModelTrainsAlikeOnOneTwoAndThreeRanks) {
  // cuDNN would otherwise compute the convolution in TF32.
  setenv("NVIDIA_TF32_OVERRIDE", "0", /*overwrite=*/1);
  write_recipe({R"(model={"type": "Awkward"})", "sync_bn=true", "optimizer_config.update_interval=2",
                "optimizer_config.grad_clip.max_norm=0.5", "optimizer.paramwise_cfg.flat_decay_mult=0",
                "optimizer_config.ignore_key=head.bias", "optimizer_config.ignore_key_epoch=1",
                "optimizer_config.multiply_key=conv", "optimizer_config.multiply_rate=3"});
  expect_the_lone_result(
      {{1}, {2}, {3}, {1, "FULL_SHARD"}, {2, "FULL_SHARD"}, {3, "FULL_SHARD"}, {3, "SHARD_GRAD_OP"}});
  expect_the_lone_log({3}, {"loss", "grad_norm"});
  expect_the_lone_log({3, "FULL_SHARD"}, {"loss", "grad_norm"});
  EXPECT_TRUE(python_succeeds(R"(
weights = torch.load("FULL_SHARD3/latest.pth", weights_only=True)["state_dict"]
assert weights["tied.weight"].data_ptr() == weights["twice.weight"].data_ptr()
assert weights["unused"].eq(1).all()
)"));
}

TEST_P(Strategies, EveryPrecisionLevelWorksUnderEach) {
  write_recipe({"model.norm_cfg.type=SyncBN", "optimizer_config.update_interval=2", "optimizer.lr=0.05"});
  for (const std::string level : {"O0", "O1", "O2", "O3"}) {
    SCOPED_TRACE(level);
    // Each rank rounds its own gradient to half precision, whose numbers near 1 are 1e-3 apart.
    expect_the_lone_result({kDdp, {3, "FULL_SHARD"}}, {"fp16.opt_level=" + level, "fp16.loss_scale=128"},
                           level == "O0" ? kRounding : 4e-3);
  }
}

TEST_P(Strategies, NormsAreThoseOfWholeTensors) {
  write_recipe({});
  for (const char* choice :
       {R"(optimizer={"type": "Lamb", "lr": 0.02, "max_grad_norm": 0.1})",
        R"(optimizer={"type": "LARS", "lr": 2, "momentum": 0.9})", R"(optimizer={"type": "RowWise", "lr": 0.02})",
        R"(optimizer_config.grad_clip={"max_norm": 0.05, "norm_type": "inf"})",
        R"(optimizer_config.grad_clip={"max_norm": 0.5, "norm_type": 1})"}) {
    SCOPED_TRACE(choice);
    expect_the_lone_result({{3, "FULL_SHARD"}}, {choice});
  }
}

TEST_P(Strategies, HooksSeeWholeWeightsAndGradients) {
  write_recipe({R"(custom_hooks=[{"type": "Meddler"}])"});
  expect_the_lone_result({kDdp, {3, "FULL_SHARD"}, {2, "SHARD_GRAD_OP"}});
  const Finished careless = run_hookline(job_arguments(kFsdp, "careless", {"custom_hooks.0.gathers=false"}));
  EXPECT_EQ(careless.status, 1);
  EXPECT_THAT(careless.err, Mentions("Meddler", "layers.1.weight is sharded", "gather_parameters"));
}

TEST_P(Strategies, ABackwardPassOfAnyHookIsReduced) {
  write_recipe({"optimizer_config=None", R"(custom_hooks=[{"type": "PlainStep"}])"});
  expect_the_lone_result({kDdp, kFsdp});
}

TEST_P(Strategies, SeveralOptimizersEachTakeTheirOwnPass) {
  write_recipe({"model.norm_cfg.type=SyncBN", R"(optimizer_config.losses={"layers": "loss", "norms": "loss"})",
                R"(optimizer={"layers": {"type": "SGD", "lr": 0.1}, "norms": {"type": "Adam"}})"});
  expect_the_lone_result({kDdp, kFsdp});
}

TEST_P(Strategies, OffloadedShardsChangeNothing) {
  write_recipe({"optimizer_config.grad_clip.max_norm=0.5"});
  const TensorMap wanted = all_tensors(train_job(kLone, "lone"));
  for (const int ranks : {1, 2}) {
    const Value offloaded = train_job({ranks, "FULL_SHARD"}, "offloaded", {"model_wrapper_cfg.cpu_offload=true"});
    EXPECT_LE(distance(all_tensors(offloaded), wanted), kRounding);
  }
}

TEST_P(Strategies, WhatIsNotFiniteOnOneRankIsSkippedByAll) {
  write_recipe({"model.norm_cfg.type=SyncBN", "optimizer_config.update_interval=2", R"(custom_hooks=[
    {"type": "Mishap", "name": "first micro-batch", "what": "nan_input", "iter": 0},
    {"type": "Mishap", "name": "at its end", "what": "nan_input", "iter": 3},
    {"type": "Mishap", "name": "gradient", "what": "nan_gradient", "iter": 7},
    {"type": "Mishap", "name": "late", "what": "nan_after_reduction", "iter": 9}])"});
  expect_the_lone_result({kDdp, {3, "FULL_SHARD"}});
  EXPECT_THAT(read_file("ddp2" / fs::path(files_in("ddp2", ".log").at(0))), HasSubstr("nan on rank"));
  expect_the_lone_result({kDdp, kFsdp}, {"fp16.loss_scale.init_scale=256"}, 4e-3);
  expect_the_lone_log(kDdp, {"loss_scale"});
  expect_the_lone_log(kFsdp, {"loss_scale"});
}

TEST_P(Strategies, EvaluationCountsEachSampleOnceAndInOrder) {
  write_recipe({kValidationData, "workflow=[[train,1],[val,1]]",
                R"(evaluation.metric=[{"type": "Fingerprint"}, {"type": "Accuracy", "topk": 1}])"});
  // With batches of 1, a rank's last batch is nothing but padding.
  for (const char* size : {"data.val_dataloader.samples_per_gpu=1", "data.val_dataloader.samples_per_gpu=5"}) {
    expect_the_lone_result({kDdp, {3, "FULL_SHARD"}}, {size});
    expect_the_lone_log(kDdp, {"count", "fingerprint", "accuracy_top-1", "loss"});
    expect_the_lone_log({3, "FULL_SHARD"}, {"count", "fingerprint", "accuracy_top-1", "loss"});
  }
}

}  // namespace
}  // namespace hookline::test
