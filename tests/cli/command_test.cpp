#include <csignal>
#include <thread>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Command = Scratch;

Strings train_with_pause(const std::string& more = "false") {
  return {"train",         "exp.json",
          "--plugin",      binary_dir() / "tests/libeverything.so",
          "--cfg-options", R"(custom_hooks=[{"type": "Pause", "iter": 13, "throws": )" + more + "}]"};
}

TensorMap weights_in(const fs::path& file) { return tensors_in(read_pth(file).at("state_dict")); }

TEST_F(Command, TheQuickstartRecipeReaches85Percent) {
  const fs::path data = source_dir() / "datasets";
  if (!fs::exists(data)) GTEST_SKIP() << "run tools/get_data.sh first";
  fs::create_directory_symlink(data, "datasets");
  const Finished run = run_hookline({"train", source_dir() / "configs/lenet5_fashion_mnist.json", "--seed", "0"});
  ASSERT_EQ(run.status, 0) << run.err;
  const Value last = read_pth("work_dirs/lenet5_fashion_mnist/epoch_5.pth");
  EXPECT_GE(last.at("hookline").at("progress").at("metrics").at("accuracy_top-1").real(), 85);
  EXPECT_THAT(last.at("state_dict").dict().keys(),
              testing::IsSupersetOf({"backbone.features.6.weight", "backbone.classifier.2.bias"}));
}

TEST_F(Command, FillsTheWorkFolderAndItsResolvedConfigRepeatsTheRun) {
  write_small_recipe({"seed=None", "data.shuffle=true"});
  ASSERT_EQ(run_hookline({"train", "exp.json", "--work_dir", "first", "--cfg-options", "model.dims=[6,5,3]", "--fp16"})
                .status,
            0);
  EXPECT_THAT(files_in("first"), ElementsAre("epoch_3.pth", "latest.pth"));
  EXPECT_EQ(files_in("first", ".log").size(), 1);
  EXPECT_EQ(files_in("first", ".log.json").size(), 1);
  ASSERT_EQ(run_hookline({"train", "first/exp.json", "--work-dir", "second"}).status, 0);
  EXPECT_EQ(distance(weights_in("first/latest.pth"), weights_in("second/latest.pth")), 0);
  EXPECT_EQ(weights_in("second/latest.pth").at("layers.0.bias").numel(), 5);
}

TEST_F(Command, NeverOverwritesTheUsersConfig) {
  write_small_recipe({"work_dir=."});
  const std::string before = read_file("exp.json");
  ASSERT_EQ(run_hookline({"train", "exp.json"}).status, 0);
  EXPECT_EQ(read_file("exp.json"), before);
  EXPECT_TRUE(fs::exists("exp.resolved.json"));
}

TEST_F(Command, ExitsWith2BeforeTrainingAnd1AfterIt) {
  write_small_recipe({"optimizer_config.update_intervall=2"});
  const Finished typo = run_hookline({"train", "exp.json"});
  EXPECT_EQ(typo.status, 2);
  EXPECT_EQ(typo.err,
            "error: exp.json: optimizer_config.update_intervall: unknown option of OptimizerHook; "
            "did you mean \"update_interval\"?\n");
  EXPECT_FALSE(fs::exists("run"));
  EXPECT_EQ(run_hookline({"check", "exp.json"}).err, typo.err);
  EXPECT_EQ(run_hookline({"train", "exp.json", "--no-such-flag"}).status, 2);
  EXPECT_EQ(run_hookline({"train", "missing.json"}).status, 2);

  write_small_recipe();
  const Finished thrown = run_hookline(train_with_pause("true"));
  EXPECT_EQ(thrown.status, 1);
  EXPECT_THAT(thrown.err, Mentions("Pause failed in before_train_iter at epoch 2, iteration 14", "invalid for input"));
  EXPECT_THAT(thrown.err, Not(HasSubstr("frame #")));
  EXPECT_THAT(read_file("run/" + files_in("run", ".log").back()), HasSubstr("Pause failed"));
}

TEST_F(Command, DescribesItself) {
  EXPECT_THAT(run_hookline({"--version"}).out,
              Mentions("hookline " HOOKLINE_VERSION, "LibTorch " TORCH_VERSION, "CPU"));
  const std::string listed = run_hookline({"list"}).out;
  EXPECT_THAT(listed, Mentions("update_interval: integer = 1", "grad_clip.max_norm", "opt_level: O1 | O0",
                               "cumulative_iters: integer = 1", "loss_scale: any = \"dynamic\"", "LeNet5", "nesterov"));
  EXPECT_THAT(listed, Not(HasSubstr("perhaps more")));
  EXPECT_THAT(run_hookline({"list", "hoks"}).err, HasSubstr("did you mean \"hooks\""));
}

TEST_F(Command, AStopSignalSavesAndTheResumedRunEndsOnTheSameBits) {
  write_small_recipe({"model.dropout=0.2", "optimizer_config.update_interval=4"});
  ASSERT_EQ(run_hookline({"train", "exp.json", "--work-dir", "straight"}).status, 0);
  for (const int number : {SIGTERM, SIGINT}) {
    fs::remove_all("run");
    fs::remove("go");
    Process run(hookline_command(train_with_pause()));
    run.await_output("paused");
    run.signal(number);
    write_file("go", "");
    EXPECT_EQ(run.wait().status, 128 + number);
    EXPECT_THAT(files_in("run"), ElementsAre("iter_14.pth", "latest.pth"));
    EXPECT_THAT(run_hookline({"train", "exp.json", "--resume"}).out, HasSubstr("after 14 iterations"));
    EXPECT_EQ(distance(weights_in("run/epoch_3.pth"), weights_in("straight/epoch_3.pth")), 0);
  }
}

TEST_F(Command, ASecondStopSignalExitsAtOnce) {
  write_small_recipe();
  Process run(hookline_command(train_with_pause()));
  run.await_output("paused");
  run.signal(SIGINT);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  run.signal(SIGINT);
  EXPECT_EQ(run.wait().status, 128 + SIGINT);
  EXPECT_THAT(files_in("run"), ElementsAre());
}

TEST_F(Command, Sigusr1SavesAndGoesOnAndASecondRunIsKeptOut) {
  write_small_recipe();
  Process run(hookline_command(train_with_pause()));
  run.await_output("paused");
  const Finished intruder = run_hookline({"train", "exp.json"});
  EXPECT_EQ(intruder.status, 1);
  EXPECT_THAT(intruder.err, HasSubstr("in use by another run"));
  run.signal(SIGUSR1);
  write_file("go", "");
  EXPECT_EQ(run.wait().status, 0);
  EXPECT_THAT(files_in("run"), ElementsAre("epoch_3.pth", "iter_14.pth", "latest.pth"));
}

TEST_F(Command, ADiskThatFillsLeavesEarlierCheckpointsWhole) {
  write_small_recipe(
      {"model.dims=[6,300,300,3]", "checkpoint_config.interval=1", "checkpoint_config.max_keep_ckpts=1"});
  ASSERT_EQ(run_hookline({"train", "exp.json", "--cfg-options", "runner.max_epochs=1"}).status, 0);
  const std::string saved = read_file("run/epoch_1.pth");
  Strings limited = hookline_command({"train", "exp.json", "--auto-resume"});
  limited.insert(limited.begin(), {"sh", "-c", R"(ulimit -f 200 && exec "$@")", "sh"});
  const Finished run = Process(limited).wait();
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, Mentions("run/epoch_2.pth: cannot be written", "free some space"));
  EXPECT_EQ(read_file("run/latest.pth"), saved);
  EXPECT_THAT(files_in("run", "partial"), ElementsAre());
}

TEST_F(Command, AFolderThatCannotBeMadeFailsAtTheStart) {
  write_file("file", "");
  for (const char* option : {"work_dir=file/run", "checkpoint_config.out_dir=file/out"}) {
    write_small_recipe({option});
    const Finished run = run_hookline({"train", "exp.json"});
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.err, HasSubstr("cannot be written"));
    EXPECT_THAT(run.out, Not(HasSubstr("Training for")));
  }
}

TEST_F(Command, DrawsAProgressBarOnlyOnATerminal) {
  write_small_recipe({"log_config.interval=5"});
  const Finished plain = run_hookline({"train", "exp.json"});
  EXPECT_THAT(plain.out, AllOf(HasSubstr("Epoch [3][10/10]"), Not(HasSubstr("\r"))));
  Strings command = hookline_command({"train", "exp.json"});
  command.insert(command.begin(),
                 {python(), "-c", "import os, pty, sys; os.environ['TERM'] = 'xterm'; pty.spawn(sys.argv[1:])"});
  const Finished drawn = Process(command).wait();
  EXPECT_THAT(drawn.out,
              AllOf(Mentions("epoch 3/3 [===", "100%  loss ", " it/s  ETA 0:00:00"), Not(HasSubstr("Epoch [3]"))));
}

}  // namespace
}  // namespace hookline::test
