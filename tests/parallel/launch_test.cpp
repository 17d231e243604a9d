// Starting ranks, and what happens when one of them goes wrong.

#include <csignal>
#include <deque>
#include <fstream>
#include <netinet/in.h>
#include <sys/socket.h>
#include <thread>

#include <hookline/core/scope_exit.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  const ScopeExit close_probe([&] { close(probe); });
  sockaddr_in internet{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&internet);
  socklen_t size = sizeof internet;
  if (bind(probe, address, size) != 0 || getsockname(probe, address, &size) != 0) throw Error("there is no free port");
  return ntohs(internet.sin_port);
}

/// Starts each rank by itself, as a scheduler does, with nothing to clean up after them. "#" stands for the rank.
std::vector<Finished> run_ranks(const Layout& layout, const Strings& overrides, const std::string& launcher = "pytorch",
                                const Strings& variables = {"RANK=#", "WORLD_SIZE=$", "MASTER_ADDR=127.0.0.1"},
                                int frozen_rank = -1) {
  fs::remove_all("run");
  const int port = free_port();
  std::deque<Process> processes;
  for (int rank = 0; rank < layout.ranks; ++rank) {
    Strings command{"env", concat("MASTER_PORT=", port)};
    command.insert(command.end(), variables.begin(), variables.end());
    for (const std::string& word : hookline_command(rank_arguments(layout, "run", overrides))) command.push_back(word);
    for (std::string& word : command) {
      if (word.ends_with("=#") || word.ends_with("=$"))
        word.back() = static_cast<char>('0' + (word.back() == '#' ? rank : layout.ranks));
    }
    command.insert(command.end(), {"--launcher", launcher});
    processes.emplace_back(command);
  }
  std::vector<Finished> ends;
  for (int rank = 0; rank < layout.ranks; ++rank) {
    if (rank != frozen_rank) ends.push_back(processes[rank].wait());
  }
  return ends;
}

std::string mishap(const std::string& what, int rank) {
  return concat(R"(custom_hooks=[{"type": "Mishap", "what": ")", what, R"(", "rank": )", rank, "}]");
}

/// The live processes whose working folder is ours, other than this one.
std::vector<fs::path> processes_here() {
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    std::error_code ignored;
    const bool is_other = !entry.is_symlink(ignored) && entry.path().filename() != concat(getpid());
    if (is_other && fs::read_symlink(entry.path() / "cwd", ignored) == fs::current_path()) found.push_back(entry);
  }
  return found;
}

/// The addresses that those processes listen on, in the kernel's hexadecimal.
Strings listening_addresses() {
  std::string sockets;
  for (const fs::path& process : processes_here()) {
    std::error_code ignored;
    for (const auto& descriptor : fs::directory_iterator(process / "fd"))
      sockets += fs::read_symlink(descriptor, ignored);
  }
  Strings addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream rows(table);
    for (std::string row; std::getline(rows, row);) {
      std::istringstream text(row);
      const Strings fields{std::istream_iterator<std::string>(text), {}};
      if (fields.at(3) == "0A" && contains(sockets, concat("socket:[", fields.at(9), ']')))
        addresses.push_back(split(fields[1], ':').at(0));
    }
  }
  return addresses;
}

class Launch : public Scratch {
 protected:
  Launch() { write_job_recipe(); }
};

TEST_F(Launch, OnlyRankZeroWritesAndItSaysThatGlooStandsInForNccl) {
  const Finished job =
      run_hookline(job_arguments({3}, "run", {"dist_params.backend=nccl", "optimizer_config.bucket_size_mb=2"}));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_EQ(job.err, "");
  EXPECT_THAT(job.out, Mentions("nccl needs GPUs", "3 on Gloo", "buckets of 2 MB"));
  EXPECT_EQ(job.out.find("Epoch [2][6/6]"), job.out.rfind("Epoch [2][6/6]"));
  EXPECT_EQ(logged_records("run").size(), 12);
  EXPECT_EQ(files_in("run", ".log").size(), 1);
}

TEST_F(Launch, ItListensOnLoopbackOnlyAndLeavesNoOrphanWhenKilled) {
  Process job(hookline_command(job_arguments(kDdp, "run", {"runner.max_epochs=1000000"})));
  job.await_output("Epoch [1]");
  EXPECT_EQ(processes_here().size(), 3);
  EXPECT_THAT(listening_addresses(), AllOf(Not(testing::IsEmpty()), testing::Each("0100007F")));
  job.signal(SIGKILL);
  job.wait();
  EXPECT_TRUE(eventually([] { return processes_here().empty(); }));
}

TEST_F(Launch, ASignalToTheLauncherAndToEveryRankIsOneRequest) {
  Process job(hookline_command(job_arguments(kFsdp, "run", {"runner.max_epochs=1000000"})));
  job.await_output("Epoch [1]");
  job.signal(SIGUSR1);
  ASSERT_TRUE(eventually([] { return fs::exists("run/latest.pth"); }));
  const int64_t first = read_pth("run/latest.pth").at("meta").at("iter").integer();
  for (const fs::path& process : processes_here()) {
    kill(std::stoi(process.filename()), SIGTERM);
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
  }
  EXPECT_EQ(job.wait().status, 128 + SIGTERM);
  EXPECT_GT(read_pth("run/latest.pth").at("meta").at("iter").integer(), first);
}

TEST_F(Launch, ABadConfigIsReportedOnce) {
  const Finished job = run_hookline(job_arguments({3}, "run", {"model_wrapper_cfg.cpu_ofload=true"}));
  EXPECT_EQ(job.status, 2);
  EXPECT_THAT(job.err, HasSubstr("model_wrapper_cfg.cpu_ofload"));
  EXPECT_EQ(std::ranges::count(job.err, '\n'), 1);
  const Finished lost = run_hookline({"train", "exp.json", "--launcher", "slurm"});
  EXPECT_EQ(lost.status, 2);
  EXPECT_THAT(lost.err, Mentions("SLURM_NTASKS", "srun"));
}

TEST_F(Launch, SlurmsAndMpisEnvironmentsGiveTheSameRun) {
  const TensorMap wanted = all_tensors(train_job(kDdp, "wanted"));
  for (const auto& [launcher, variables] : std::vector<std::pair<std::string, Strings>>{
           {"slurm",
            {"SLURM_PROCID=#", "SLURM_NTASKS=$", "SLURM_NNODES=2", "SLURM_NODELIST=127.0.0.[1-2,7],127.0.0.9"}},
           {"mpi", {"OMPI_COMM_WORLD_RANK=#", "OMPI_COMM_WORLD_SIZE=$", "OMPI_COMM_WORLD_LOCAL_SIZE=$"}},
           {"mpi", {"PMI_RANK=#", "PMI_SIZE=$", "MASTER_ADDR=localhost"}}}) {
    for (const Finished& rank : run_ranks(kDdp, {}, launcher, variables)) ASSERT_EQ(rank.status, 0) << rank.err;
    EXPECT_EQ(distance(all_tensors(read_pth("run/latest.pth")), wanted), 0) << launcher;
  }
}

TEST_F(Launch, OneRanksRequestsAreEveryones) {
  EXPECT_EQ(train_job(kFsdp, "stopped", {mishap("stop", 1)}).at("meta").at("iter"), Value(4));
  train_job(kFsdp, "saved", {mishap("save", 1)});
  EXPECT_EQ(read_pth("saved/asked.pth").at("meta").at("iter"), Value(4));
  for (const Finished& rank : run_ranks(kDdp, {mishap("terminate", 1)})) EXPECT_EQ(rank.status, 128 + SIGTERM);
  EXPECT_THAT(files_in("run"), ElementsAre("iter_4.pth", "latest.pth"));
}

TEST_F(Launch, RanksThatDifferAreRefused) {
  for (const auto& [difference, message] : std::vector<std::pair<std::string, std::string>>{
           {"optimizer.lr=#", "optimizer.lr: 0 -> 1"},
           {"seed=#", "seed: 0 -> 1"},
           {R"(model={"type": "Awkward", "grows_with_rank": true})", "model differs"}}) {
    for (const Finished& rank : run_ranks(kDdp, {difference})) {
      EXPECT_EQ(rank.status, 2);
      EXPECT_THAT(rank.err, Mentions("rank 1: ", message));
    }
  }
}

TEST_F(Launch, ARankThatNeverJoinsIsNamed) {
  const Finished first =
      run_ranks({1}, {"dist_params.timeout=1"}, "pytorch", {"RANK=0", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1"}).at(0);
  EXPECT_EQ(first.status, 1);
  EXPECT_THAT(first.err, HasSubstr("rank 1 did not join"));
}

TEST_F(Launch, TheLauncherSaysWhichSignalKilledARank) {
  const Finished job = run_hookline(job_arguments(kDdp, "run", {mishap("die", 1)}));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("rank 1 was killed by signal 9"));
}

TEST_F(Launch, ACheckpointThatCannotBeWrittenEndsTheJob) {
  fs::create_directories("run/epoch_1.pth/occupied");
  const Finished job = run_hookline(job_arguments(kFsdp, "run", {"checkpoint_config.interval=1"}));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, AllOf(Mentions("rank 0: ", "epoch_1.pth"), Not(HasSubstr("rank 1"))));
}

struct Fault {
  std::string what;
  int rank;
  std::string message;
};

class Faults : public Launch, public testing::WithParamInterface<Fault> {};

INSTANTIATE_TEST_SUITE_P(, Faults,
                         testing::Values(Fault{"throw", 1, "rank 1: Mishap failed"},
                                         Fault{"throw", 0, "rank 0: Mishap failed"}, Fault{"die", 2, "rank 2 has died"},
                                         Fault{"die", 0, "rank 0 has died"}, Fault{"stall", 1, "rank 1 has stalled"},
                                         Fault{"stall", 0, "rank 0 has stalled"},
                                         Fault{"freeze", 1, "rank 1 has died, is frozen"},
                                         Fault{"freeze", 0, "rank 0 has died or is cut off"}),
                         [](const auto& info) { return concat(info.param.what, info.param.rank); });

TEST_P(Faults, EveryRankEndsAndNamesTheCause) {
  const auto& [what, culprit, message] = GetParam();
  // Where the time-outs are left at half an hour, only noticing the fault itself ends this test.
  Strings overrides{mishap(what, culprit)};
  if (what == "stall") overrides.emplace_back("dist_params.timeout=8");
  if (what != "stall")
    overrides.emplace_back(what == "freeze" ? "dist_params.heartbeat_timeout=3" : "dist_params.heartbeat_timeout=1800");
  const Strings variables{"RANK=#", "WORLD_SIZE=$", "MASTER_ADDR=127.0.0.1"};
  for (const Finished& rank : run_ranks({3, culprit == 0 ? "ddp" : "FULL_SHARD"}, overrides, "pytorch", variables,
                                        what == "freeze" ? culprit : -1)) {
    if (rank.status == -SIGKILL && what == "die") continue;
    EXPECT_EQ(rank.status, 1);
    EXPECT_THAT(rank.err, AllOf(HasSubstr(message), Not(HasSubstr("frame #"))));
  }
}

}  // namespace
}  // namespace hookline::test
