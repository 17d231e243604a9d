// A run in a folder that another has used.

#include <random>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using UsedFolder = Scratch;

std::set<std::string> contents_under(const fs::path& folder) {
  std::set<std::string> contents;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) contents.insert(read_file(entry));
  }
  return contents;
}

fs::path only_previous_folder() {
  Strings found;
  for (const fs::directory_entry& entry : fs::directory_iterator("run")) {
    if (entry.is_directory()) found.push_back(entry.path());
  }
  EXPECT_THAT(found, ElementsAre(testing::StartsWith("run/previous_")));
  return found.at(0);
}

TEST_F(UsedFolder, KeepsEveryFileOfEveryEarlierRun) {
  const std::vector<Strings> choices{
      {"runner.max_epochs=1", "runner.max_epochs=2", "runner.max_epochs=4"},
      {"checkpoint_config.max_keep_ckpts=1", "checkpoint_config.export_safetensors=true",
       "checkpoint_sync_export=true"},
      {"checkpoint_config.by_epoch=true", "checkpoint_config.by_epoch=false", "checkpoint_config.out_dir=run/out"},
      {"evaluation.save_best=auto", R"(eval_pipelines=[{"evaluators": [{"type": "ClsEvaluator", "topk": 1}]}])"},
      {"seed=1", "seed=None", R"(custom_hooks=[{"type": "ProfilerHook", "json_trace_path": "run/trace.json"}])"}};
  std::mt19937 random(0);
  std::set<std::string> earlier;
  for (int round = 0; round < 20; ++round) {
    Strings options{R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
                    "checkpoint_config.interval=2", concat("optimizer.lr=0.0", round + 1)};
    for (const Strings& choice : choices) options.push_back(choice[random() % choice.size()]);
    train(small_recipe(options), [](Runner& runner) {
      runner.on(Event::after_run, 50, [](Runner& now) { now.request_checkpoint({.file = "mine.pth"}); });
    });
    const std::set<std::string> now = contents_under("run");
    ASSERT_TRUE(std::ranges::includes(now, earlier)) << join(options);
    earlier = now;
  }
}

TEST_F(UsedFolder, SaysWhereTheyAreAndLeavesTheUsersFilesAlone) {
  const TensorMap first = train(small_recipe({"checkpoint_config.interval=1"}));
  for (const char* name : {"run/best_model.pth", "run/notes.txt"}) write_file(name, "mine");
  const std::string log = log_of([] { train(small_recipe({"runner.max_epochs=1"})); });
  const fs::path previous = only_previous_folder();
  EXPECT_THAT(log, HasSubstr(previous.string() + ": epoch_1.pth, epoch_2.pth, epoch_3.pth, latest.pth"));
  EXPECT_THAT(files_in("run"), ElementsAre("best_model.pth", "epoch_1.pth", "latest.pth"));
  EXPECT_EQ(distance(tensors_in(read_pth(previous / "latest.pth").at("state_dict")), first), 0);
  EXPECT_EQ(parse_json(read_file(previous / "config.json")).at("runner").at("max_epochs"), Value(3));
  EXPECT_EQ(files_in("run", ".log").size(), 2);
}

TEST_F(UsedFolder, ABranchPrunesNothingOfTheRunThatItLeftAndCanBeRepeated) {
  Strings options{R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
                  "runner.max_epochs=5", "evaluation.save_best=auto", "checkpoint_config.interval=1", "optimizer.lr=0"};
  train(small_recipe(options));
  const std::set<std::string> first = contents_under("run");
  options.insert(options.end(),
                 {"optimizer.lr=0.1", "resume_from=run/epoch_2.pth", "checkpoint_config.max_keep_ckpts=1"});
  const TensorMap branch = train(small_recipe(options));
  EXPECT_FALSE(fs::exists("run/epoch_2.pth"));
  EXPECT_TRUE(std::ranges::includes(contents_under("run"), first));
  EXPECT_THAT(log_of([&] { EXPECT_EQ(distance(train(small_recipe(options)), branch), 0); }),
              HasSubstr("has been moved"));
}

TEST_F(UsedFolder, AFineTuningInItsSourcesFolderKnowsWhichFileIsWhich) {
  train(small_recipe({"checkpoint_config.interval=1"}));
  const Strings tuning{"load_from=run/epoch_3.pth", "checkpoint_config.interval=1", "auto_resume=true"};
  failure_of([] {
    train(small_recipe({"load_from=run/epoch_3.pth"}), [](Runner& runner) {
      runner.on(Event::before_train_iter, 50, [](Runner& /*now*/) { throw Error("too early"); });
    });
  });
  EXPECT_THAT(log_of([&] { train(small_recipe(tuning)); }),
              Mentions("starts afresh; an earlier run's are in run/previous_", "Loaded"));
  EXPECT_THAT(log_of([&] { train(small_recipe(tuning)); }), HasSubstr("Resuming from run/epoch_3.pth"));
  EXPECT_THAT(
      log_of([&] { train(small_recipe({tuning[0], "checkpoint_config.max_keep_ckpts=1", "runner.max_epochs=4"})); }),
      HasSubstr("to repeat that run, name run/previous_"));
}

TEST_F(UsedFolder, AResumeFromASharedOutDirSaysWhoseRunItTakes) {
  train(small_recipe({"checkpoint_config.out_dir=out", "work_dir=a/run"}));
  const auto log_in = [](const std::string& folder) {
    return log_of(
        [&] { train(small_recipe({"checkpoint_config.out_dir=out", "work_dir=" + folder, "auto_resume=true"})); });
  };
  EXPECT_THAT(log_in("a/run"), Not(HasSubstr("was saved by")));
  EXPECT_THAT(log_in("b/run"), HasSubstr("was saved by a run in a/run"));
}

TEST_F(UsedFolder, AResumeMovesOnlyWhatCameAfterItsCheckpoint) {
  train(small_recipe({"checkpoint_config.interval=1", "runner.max_epochs=4"}));
  const std::string last = read_file("run/epoch_4.pth");
  const Config branch = small_recipe({"checkpoint_config.interval=1", "resume_from=run/epoch_2.pth", "optimizer.lr=0"});
  train(branch);
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_1.pth", "epoch_2.pth", "epoch_3.pth", "latest.pth"));
  EXPECT_THAT(files_in(only_previous_folder()),
              ElementsAre("epoch_1.pth", "epoch_2.pth", "epoch_3.pth", "epoch_4.pth", "latest.pth"));
  EXPECT_EQ(read_file(only_previous_folder() / "epoch_4.pth"), last);
  EXPECT_THAT(log_of([&] { train(branch); }), HasSubstr(": epoch_3.pth, latest.pth"));
}

TEST_F(UsedFolder, AnUnchangedResumeMovesNothing) {
  train(small_recipe({"checkpoint_config.interval=1"}), [](Runner& runner) {
    runner.on(Event::after_train_epoch, 50, [](Runner& now) { now.request_stop("lunch"); });
  });
  EXPECT_THAT(
      log_of([] { train(small_recipe({"checkpoint_config.interval=1", "auto_resume=true"})); }),
      AllOf(HasSubstr("A hook had stopped this run: lunch"), Not(HasSubstr("Moved")), Not(HasSubstr("differs"))));
}

TEST_F(UsedFolder, ACommandThatStartsFromItGoesOnWorkingAndCanBeRepeated) {
  write_small_recipe({"checkpoint_config.interval=1", "checkpoint_config.max_keep_ckpts=1"});
  ASSERT_EQ(run_hookline({"train", "exp.json"}).status, 0);
  const Strings tune{"train", "exp.json", "--load-from", "run/latest.pth", "--cfg-options", "runner.max_epochs=2"};
  ASSERT_EQ(run_hookline(tune).status, 0);
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_2.pth", "epoch_3.pth", "latest.pth"));
  ASSERT_EQ(run_hookline({"train", "run/exp.json", "--work-dir", "again"}).status, 0);
  const auto weights = [](const char* file) { return tensors_in(read_pth(file).at("state_dict")); };
  EXPECT_EQ(distance(weights("again/latest.pth"), weights("run/latest.pth")), 0);
  EXPECT_EQ(run_hookline(tune).status, 0);
}

TEST_F(UsedFolder, AJsonFileOfTheUsersStays) {
  write_small_recipe();
  fs::create_directory("run");
  for (const char* name : {"run/exp.json", "run/exp.resolved.json"}) write_file(name, "{\"mine\": 1} // keep");
  EXPECT_THAT(run_hookline({"train", "exp.json"}).out, HasSubstr("run/exp.resolved.resolved.json"));
  for (const char* name : {"run/exp.json", "run/exp.resolved.json"}) EXPECT_THAT(read_file(name), HasSubstr("keep"));
}

TEST_F(UsedFolder, PruningCountsUnscheduledFilesAndNotThoseThatAHookAskedFor) {
  for (const int64_t stop : {3, 7, 14, 17}) {
    train(small_recipe({"checkpoint_config.interval=1", "checkpoint_config.max_keep_ckpts=2", "auto_resume=true"}),
          [=](Runner& runner) {
            runner.on(Event::after_train_iter, 50, [=](Runner& now) {
              if (now.iter() == 0) now.request_checkpoint();
              if (now.iter() + 1 == stop) now.request_stop("enough");
            });
          });
  }
  EXPECT_THAT(files_in("run"), ElementsAre("iter_1.pth", "iter_14.pth", "iter_17.pth", "latest.pth"));
}

}  // namespace
}  // namespace hookline::test
