#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using JobResume = OnEachDevice;
ON_EACH_DEVICE(JobResume);

// Iteration 7 is mid-epoch and between micro-batches.
void write_saving_recipe() {
  write_job_recipe({"checkpoint_config.by_epoch=false", "checkpoint_config.interval=7",
                    "optimizer_config.update_interval=4", R"(custom_hooks=[{"type": "Meddler"}])"});
}

TEST_P(JobResume, IsExactOnAsManyRanks) {
  write_saving_recipe();
  for (const Layout& layout : {Layout{3}, Layout{3, "FULL_SHARD"}}) {
    for (const char* level : {"fp16.opt_level=O0", "fp16.opt_level=O2"}) {
      Strings options{device_option(), level, "fp16.loss_scale=64", "model.dropout=0.2", "model.norm_cfg.type=BN1d",
                      "diff_seed=true"};
      const Value straight = train_job(layout, "straight", options);
      options.emplace_back("resume_from=straight/iter_7.pth");
      const Value resumed = train_job(layout, "resumed", options);
      EXPECT_EQ(distance(all_tensors(resumed), all_tensors(straight)), 0) << layout << level;
      // Every rank has its own sum and statistics back, not only the one that writes.
      EXPECT_EQ(logged_records("resumed").back().at("own_losses"), logged_records("straight").back().at("own_losses"));
      const auto buffers_of_rank_2 = [](const Value& saved) {
        return tensors_in(saved.at("hookline").at("ranks").at("2").at("Runner").at("buffers"));
      };
      EXPECT_EQ(distance(buffers_of_rank_2(resumed), buffers_of_rank_2(straight)), 0);
    }
  }
}

TEST_P(JobResume, GoesBetweenStrategiesAndNumbersOfRanks) {
  write_saving_recipe();
  const TensorMap wanted = all_tensors(train_job(kLone, "ddp0", {device_option()}));
  train_job(kDdp, "ddp2", {device_option()});
  train_job(kFsdp, "FULL_SHARD2", {device_option()});
  for (const auto& [from, to] : std::vector<std::pair<Layout, Layout>>{{kLone, kDdp},
                                                                       {kLone, kFsdp},
                                                                       {kDdp, kLone},
                                                                       {kDdp, {3}},
                                                                       {kDdp, kFsdp},
                                                                       {kFsdp, kLone},
                                                                       {kFsdp, kDdp},
                                                                       {kFsdp, {3, "FULL_SHARD"}}}) {
    const Value resumed = train_job(to, "resumed", {device_option(), concat("resume_from=", from, "/iter_7.pth")});
    EXPECT_LE(distance(all_tensors(resumed), wanted), 2e-5) << from << " to " << to;
  }
}

using JobStart = Scratch;

TEST_F(JobStart, AnUnsetSeedIsRankZerosAndRepeatsTheRun) {
  write_job_recipe({"seed=None", "model.dropout=0.2"});
  const Value first = train_job(kDdp, "first");
  const std::string seed = concat("seed=", first.at("meta").at("seed").integer());
  EXPECT_EQ(distance(all_tensors(train_job(kDdp, "again", {seed})), all_tensors(first)), 0);
  EXPECT_GT(distance(all_tensors(train_job(kDdp, "apart", {seed, "diff_seed=true"})), all_tensors(first)), 1e-3);
}

TEST_F(JobStart, BuffersAreBroadcastBeforeEachForwardPassIfAsked) {
  write_job_recipe({"model.norm_cfg.type=BN1d"});
  const auto gap_between_ranks = [](const Value& saved) {
    const char* name = "norms.0.running_mean";
    const Value& theirs = saved.at("hookline").at("ranks").at("1").at("Runner").at("buffers").at(name);
    return (theirs.tensor() - saved.at("state_dict").at(name).tensor()).norm().item<double>();
  };
  // With it, they differ by the last batch alone.
  const Strings slow{"model.norm_cfg.momentum=0.01", "data.shuffle=false", "optimizer.lr=0", "runner.max_epochs=10"};
  Strings broadcasting = slow;
  broadcasting.emplace_back("broadcast_buffers=true");
  EXPECT_LT(gap_between_ranks(train_job(kDdp, "on", broadcasting)),
            gap_between_ranks(train_job(kDdp, "off", slow)) / 4);
}

TEST_F(JobStart, UnusedParametersAreNamedUnlessTheyAreExpected) {
  write_job_recipe({R"(model={"type": "Awkward"})"});
  EXPECT_THAT(run_hookline(job_arguments(kDdp, "a")).err, Mentions("unused", "find_unused_parameters"));
  EXPECT_EQ(run_hookline(job_arguments(kDdp, "b", {"find_unused_parameters=true"})).err, "");
}

}  // namespace
}  // namespace hookline::test
