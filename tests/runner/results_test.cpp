// results.json, for each way that a run can end.

#include <csignal>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

class Results : public Scratch {
 protected:
  static Value results() { return parse_json(read_file("run/results.json")); }

  static Config evaluated(Strings overrides = {}) {
    overrides.insert(overrides.begin(),
                     {R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
                      R"(evaluation={"metric": []})", "checkpoint_config.interval=1"});
    return small_recipe(overrides);
  }

  /// The first epoch has the highest "kappa", and the second the highest "acc".
  static void add_scores(Runner& runner) {
    runner.on(Event::after_val_iter, Priority::HIGHEST, [](Runner& now) {
      now.log_scalar("acc", std::array{1, 5, 3, 4}.at(now.epoch()));
      now.log_scalar("kappa", static_cast<double>(-now.epoch()));
      now.log_scalar("broken", NAN);
    });
  }

  static Prepare at_iter(int64_t iter, const std::function<void(Runner&)>& act) {
    return [=](Runner& runner) {
      runner.on(Event::before_train_iter, Priority::NORMAL, [=](Runner& now) {
        if (now.iter() == iter) act(now);
      });
    };
  }
};

TEST_F(Results, HaveTheBestAndTheLastScoresWithTheirCheckpoints) {
  train(evaluated(), add_scores);
  const Value found = results();
  EXPECT_EQ(found.at("status"), Value("finished"));
  EXPECT_EQ(
      found.at("best").at("acc"),
      Value(Dict{{"value", 5}, {"epoch", 2}, {"iter", 20}, {"checkpoint", fs::absolute("run/epoch_2.pth").string()}}));
  EXPECT_THAT(found.at("best").dict().keys(), testing::UnorderedElementsAre("acc", "loss"));
  EXPECT_EQ(found.at("last").at("metrics").at("acc"), Value(3));
  EXPECT_TRUE(found.at("last").at("metrics").at("broken").is_null());
  EXPECT_TRUE(fs::equivalent(found.at("last").at("checkpoint").text(), "run/epoch_3.pth"));
  const Value& seconds = found.at("seconds");
  double parts = 0;
  for (const char* key : {"setup", "data", "training", "evaluation", "checkpoints"}) {
    EXPECT_GT(seconds.at(key).real(), 0) << key;
    parts += seconds.at(key).real();
  }
  EXPECT_NEAR(parts, seconds.at("total").real(), 1e-3);
  EXPECT_NEAR(found.at("samples_per_second").real() * (seconds.at("data").real() + seconds.at("training").real()), 240,
              1e-6);
  const std::string manual = read_file(source_dir() / "docs/logging.md");
  for (const std::string& key : found.dict().keys()) EXPECT_THAT(manual, HasSubstr('`' + key + '`'));
}

TEST_F(Results, NameOnlyCheckpointsThatAreStillThereAndFollowSaveBest) {
  train(evaluated({"checkpoint_config.max_keep_ckpts=1", "evaluation.save_best=kappa", "evaluation.rule=greater"}),
        add_scores);
  EXPECT_TRUE(results().at("best").at("acc").at("checkpoint").is_null());
  EXPECT_THAT(results().at("best").at("kappa").at("checkpoint").text(),
              testing::EndsWith("run/best_kappa_epoch_1.pth"));
}

TEST_F(Results, OfAResumedRunAreOfTheWholeRunAndAFreshOneKeepsThem) {
  const std::string broken = "data.train.inputs=data/x_nan.npy";
  train(evaluated({broken}), add_scores);
  const int64_t skipped = results().at("skipped_updates").integer();
  EXPECT_GT(skipped, 0);
  train(evaluated({broken, "runner.max_epochs=4", "auto_resume=true"}), add_scores);
  EXPECT_EQ(results().at("best").at("acc").at("epoch"), Value(2));
  EXPECT_EQ(results().at("skipped_updates"), Value(skipped / 3 * 4));
  EXPECT_EQ(results().at("start_iter"), Value(30));

  const std::string earlier = read_file("run/results.json");
  train(small_recipe());
  EXPECT_TRUE(std::ranges::any_of(files_in("run", ""), [&](const std::string& name) {
    return fs::exists("run/" + name + "/results.json") && read_file("run/" + name + "/results.json") == earlier;
  }));
}

TEST_F(Results, SayHowTheRunHasEnded) {
  const auto ending = [] { return results().at("status").text() + ": " + to_json(results().at("reason")); };
  train(small_recipe(), at_iter(4, [&](Runner& now) {
          EXPECT_EQ(ending(), "running: null");
          now.request_stop("enough");
        }));
  EXPECT_EQ(ending(), R"(stopped: "enough")");
  train(small_recipe(), at_iter(4, [](Runner& /*now*/) { std::raise(SIGTERM); }));
  EXPECT_EQ(ending(), R"(interrupted: "SIGTERM")");
  failure_of([] { train(small_recipe(), at_iter(4, [](Runner& /*now*/) { throw Error("no luck"); })); });
  EXPECT_THAT(ending(), Mentions("failed: ", "no luck"));
  EXPECT_THAT(results().at("last").at("checkpoint").text(), testing::EndsWith("iter_4.pth"));
  for (const char* fault : {"data.train.inputs=absent.npy", "load_from=absent.pth", "resume_from=absent.pth"}) {
    fs::remove_all("run");
    failure_of([&] { train(small_recipe({fault})); });
    EXPECT_THAT(ending(), Mentions("failed: ", "absent."));
  }
}

TEST_F(Results, OfAStartThatFailsStillNameTheFoldersCheckpoints) {
  train(evaluated(), add_scores);
  const Value earlier = results();
  for (const char* fault : {"resume_from=absent.pth", "data.train.inputs=absent.npy"}) {
    failure_of([&] { train(evaluated({fault})); });
    EXPECT_EQ(results().at("status"), Value("failed"));
    for (const char* key : {"iter", "best", "last"}) EXPECT_EQ(results().at(key), earlier.at(key)) << key;
  }
}

TEST_F(Results, OfAJobCountAllRanks) {
  write_job_recipe();
  train_job(kDdp, "run");
  EXPECT_EQ(results().at("ranks"), Value(2));
  EXPECT_EQ(results().at("status"), Value("finished"));
}

}  // namespace
}  // namespace hookline::test
