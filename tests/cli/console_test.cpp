// Hang-ups, and standard streams that are gone.

#include <csignal>
#include <thread>

#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Console = Scratch;

Strings in_shell(const std::string& script, const Strings& arguments) {
  Strings command = hookline_command(arguments);
  command.insert(command.begin(), {"sh", "-c", script, "sh"});
  return command;
}

TEST_F(Console, EveryStopSignalSavesAndItsFilesArePruned) {
  write_small_recipe({"runner.max_epochs=1000000", "checkpoint_config.max_keep_ckpts=1", "log_config.interval=5"});
  for (const int number : {SIGHUP, SIGUSR2, SIGXCPU}) {
    for (const char* ranks : {"", " --nproc 2"}) {
      Process run(in_shell(concat(R"(exec "$@")", ranks), {"train", "exp.json", "--resume"}));
      run.await_output("loss: ");
      const std::string before = fs::exists("run/latest.pth") ? read_file("run/latest.pth") : "";
      run.signal(number);
      EXPECT_EQ(run.wait().status, 128 + number);
      EXPECT_THAT(files_in("run"), testing::SizeIs(2));
      EXPECT_FALSE(read_file("run/latest.pth") == before);
    }
  }
}

TEST_F(Console, ASecondHangUpIsNoHurryAndNohupStillHolds) {
  write_small_recipe({R"(custom_hooks=[{"type": "Pause", "iter": 13}])"});
  for (const bool is_ignored : {false, true}) {
    fs::remove("go");
    Process run(in_shell(concat("exec ", is_ignored ? "nohup" : "", R"( "$@")"),
                         {"train", "exp.json", "--plugin", binary_dir() / "tests/libeverything.so"}));
    run.await_output("paused");
    for (int count = 0; count < 2; ++count) {
      run.signal(SIGHUP);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    write_file("go", "");
    EXPECT_EQ(run.wait().status, is_ignored ? 0 : 128 + SIGHUP);
    EXPECT_THAT(files_in("run"), ElementsAre(is_ignored ? "epoch_3.pth" : "iter_14.pth", "latest.pth"));
  }
}

TEST_F(Console, AClosedTerminalSaves) {
  write_small_recipe({"runner.max_epochs=1000000"});
  Strings command = hookline_command({"train", "exp.json"});
  command.insert(command.begin(), {python(), "-c", R"(
import os, pty, sys
os.environ["TERM"] = "xterm"
child, terminal = pty.fork()
if not child:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
while b"it/s" not in seen:
    seen += os.read(terminal, 4096)
os.close(terminal)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
)"});
  EXPECT_EQ(Process(command).wait().status, 128 + SIGHUP);
  EXPECT_GT(read_pth("run/latest.pth").at("meta").at("iter").integer(), 0);
}

TEST_F(Console, ARunTrainsOnWithoutOne) {
  write_small_recipe({"log_config.interval=1", "checkpoint_config.interval=1"});
  for (const char* streams : {"| true", ">/dev/full 2>&1", "<&- >&- 2>&-", "--nproc 2 <&- >&- 2>&-"}) {
    fs::remove_all("run");
    const Finished run = Process(in_shell(concat(R"("$@" )", streams), {"train", "exp.json"})).wait();
    EXPECT_EQ(run.status, 0) << streams;
    EXPECT_EQ(run.err, "");
    EXPECT_EQ(read_pth("run/latest.pth").at("meta").at("epoch"), Value(3));
    EXPECT_EQ(read_file("run/.lock"), "");
    EXPECT_THAT(read_file("run/" + files_in("run", ".log").at(0)), HasSubstr("Epoch [3]"));
  }
}

TEST_F(Console, AnAnswerThatCannotBeWrittenIsAnError) {
  write_small_recipe({R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"});
  ASSERT_EQ(run_hookline({"train", "exp.json"}).status, 0);
  for (const Strings& arguments : std::vector<Strings>{{"test", "exp.json", "run/latest.pth"},
                                                       {"test", "exp.json", "run/latest.pth", "--nproc", "2"},
                                                       {"check", "exp.json", "--json"},
                                                       {"list"},
                                                       {"--version"}}) {
    for (const char* stream : {">/dev/full", ">&-"}) {
      const Finished run = Process(in_shell(concat(R"("$@" )", stream), arguments)).wait();
      EXPECT_EQ(run.status, 1) << join(arguments) << stream;
      EXPECT_THAT(run.err, HasSubstr("standard output cannot be written"));
    }
  }
}

}  // namespace
}  // namespace hookline::test
