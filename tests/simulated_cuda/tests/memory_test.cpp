// micro_batch: "auto", on a GPU whose memory is capped.

#include <hookline/formats/pth.h>
#include <hookline/tests/simulated_cuda/tests/recipes.h>

namespace hookline::test {
namespace {

using SimulatedMemory = Scratch;

std::string memory_left(double fraction) {
  return concat(R"(custom_hooks=[{"type": "TakesMemoryAway", "iter": 1, "left": )", fraction, "}]");
}

Value saved_size(const Value& checkpoint) { return checkpoint.at("hookline").at("progress").get("micro_batch"); }

TEST_F(SimulatedMemory, ABatchThatDoesNotFitGivesTheSameGradientInMicroBatches) {
  write_gpu_recipe({kNarrowVit, "optimizer.lr=0.1", "optimizer_config.update_interval=2",
                    "checkpoint_config.interval=1", "checkpoint_config.by_epoch=false"});
  const TensorMap whole = all_tensors(train_job(kLone, "whole"));
  const Finished unsplit = run_hookline(job_arguments(kLone, "unsplit", {memory_left(0.6)}));
  EXPECT_THAT(unsplit.err, Mentions("out of memory", "micro_batch"));
  for (const Layout& layout : {kLone, kDdp, kFsdp}) {
    SCOPED_TRACE(layout);
    const Value split = train_job(layout, "run", {"micro_batch=auto", memory_left(0.6)});
    EXPECT_LT(distance(all_tensors(split), whole), 1e-5);
    EXPECT_LT(saved_size(split).integer(), 12 / std::max(layout.ranks, 1));
    // With all its memory, a resumed run would not have split its batches.
    const Value resumed = train_job(layout, "resumed", {"micro_batch=auto", "resume_from=run/iter_3.pth"});
    EXPECT_EQ(saved_size(resumed), saved_size(split));
    EXPECT_EQ(distance(all_tensors(resumed), all_tensors(split)), 0);
  }
}

TEST_F(SimulatedMemory, AnAttemptThatFailsLeavesNoTraceInStatisticsOrRandomNumbers) {
  write_gpu_recipe(
      {kNarrowResNet50,
       R"(model.backbone={"type": "ResNet_CIFAR", "depth": 10, "stem_channels": 4, "base_channels": 4, "drop_path_rate": 0.3})",
       "model.head.in_channels=32", "sync_bn=true", "checkpoint_config.interval=1",
       "checkpoint_config.by_epoch=false"});
  const Finished job = run_hookline(job_arguments(kDdp, "run", {"micro_batch=auto", memory_left(0.8)}));
  ASSERT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.out + job.err,
              Mentions("Out of memory at epoch 1, iteration 2", "BatchNorm now takes its statistics"));
  const Value split = read_pth("run/latest.pth");
  const Value fixed =
      train_job(kDdp, "fixed", {concat("micro_batch=", saved_size(split).integer()), "resume_from=run/iter_1.pth"});
  EXPECT_EQ(distance(all_tensors(fixed), all_tensors(split)), 0);
}

TEST_F(SimulatedMemory, IfOneSampleDoesNotFitTheRunIsSavedAndSaysSo) {
  write_gpu_recipe({kNarrowVit, "micro_batch=auto", memory_left(0)});
  const Finished job = run_hookline(job_arguments(kDdp, "run"));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, Mentions("even with micro-batches of 1", "with_cp"));
  EXPECT_THAT(files_in("run"), testing::Contains("iter_1.pth"));
}

}  // namespace
}  // namespace hookline::test
