// What a job saves when one of its ranks fails.

#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

std::string mishap_of(const std::string& what, int rank) {
  return concat(R"(custom_hooks=[{"type": "Meddler"}, {"type": "Mishap", "iter": 5, "priority": "LOWEST", "what": ")",
                what, R"(", "rank": )", rank, "}]");
}

class JobFailure : public Scratch, public testing::WithParamInterface<Layout> {
 protected:
  JobFailure() {
    write_job_recipe({"model.dropout=0.2", "model.norm_cfg.type=BN1d", "diff_seed=true", "checkpoint_config.interval=2",
                      "optimizer_config.update_interval=4",
                      R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"});
  }
};

INSTANTIATE_TEST_SUITE_P(, JobFailure, testing::Values(kDdp, Layout{3, "FULL_SHARD"}),
                         [](const auto& info) { return concat(info.param); });

TEST_P(JobFailure, IsSavedByAllRanksAndResumedToTheBit) {
  const TensorMap straight = all_tensors(train_job(GetParam(), "straight", {mishap_of("nothing", 0)}));
  for (const auto& [what, rank, iter] : std::vector<std::tuple<std::string, int, int>>{
           {"throw", 1, 5}, {"throw_after_update", 0, 6}, {"throw_in_validation", 1, 6}}) {
    fs::remove_all("run");
    const Finished failed = run_hookline(job_arguments(GetParam(), "run", {mishap_of(what, rank)}));
    EXPECT_EQ(failed.status, 1);
    EXPECT_THAT(failed.err, Mentions(concat("rank ", rank, ": "), "out of tea", "--resume-from run/"));
    ASSERT_EQ(read_pth("run/latest.pth").at("meta").at("iter"), Value(iter)) << what;
    const Value resumed = train_job(GetParam(), "resumed", {mishap_of("nothing", 0), "resume_from=run/latest.pth"});
    EXPECT_EQ(distance(all_tensors(resumed), straight), 0) << what;
  }
}

TEST_P(JobFailure, OfARankThatDiesLeavesTheWeightsIfAnotherHasThem) {
  for (const int rank : {0, 1}) {
    fs::remove_all("run");
    const Finished failed = run_hookline(job_arguments(GetParam(), "run", {mishap_of("die", rank)}));
    EXPECT_EQ(failed.status, 1);
    if (GetParam().strategy != "ddp") {
      EXPECT_THAT(failed.err, HasSubstr("shards are lost"));
      EXPECT_THAT(files_in("run"), ElementsAre());
      continue;
    }
    EXPECT_THAT(failed.err, Mentions("not exact", concat("rank ", 1 - rank, " alone"), "--resume-from run/iter_5.pth"));
    EXPECT_THAT(run_hookline(job_arguments(kDdp, "run", {"auto_resume=true"})).out, HasSubstr("after 5 iterations"));
  }
}

}  // namespace
}  // namespace hookline::test
