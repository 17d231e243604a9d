#include <hookline/parallel/launcher.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ATen/Parallel.h>

#include <hookline/core/error.h>
#include <hookline/core/scope_exit.h>
#include <hookline/core/text.h>
#include <hookline/core/threads.h>
#include <hookline/parallel/rendezvous.h>
#include <hookline/parallel/signals.h>

namespace hookline {
namespace {

using Clock = std::chrono::steady_clock;
using Variables = std::map<std::string, std::string>;

constexpr const char* kRunId = "hookline";
constexpr int kBadUsage = 2;
/// After one rank has failed, the others have this long to end by themselves.
constexpr std::chrono::seconds kGrace{10};
/// From a rank that needs longer, as it is saving. Other programs ignore it.
constexpr int kSavingSignal = SIGURG;

Variables job_variables(int count, int port) {
  const int threads = std::min(at::get_num_threads(), available_cpus());
  Variables variables{{"OMP_NUM_THREADS", concat(std::max(1, threads / count))}};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables[std::string(text.substr(0, equals))] = text.substr(equals + 1);
  }
  variables["WORLD_SIZE"] = variables["LOCAL_WORLD_SIZE"] = concat(count);
  variables["MASTER_ADDR"] = "127.0.0.1";
  variables["MASTER_PORT"] = concat(port);
  variables["TORCHELASTIC_RUN_ID"] = kRunId;
  variables["TORCHELASTIC_USE_AGENT_STORE"] = "True";
  variables.erase("GLOO_SOCKET_IFNAME");
  return variables;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t start_rank(int rank, std::vector<std::string> arguments, Variables variables, const sigset_t& mask) {
  variables["RANK"] = variables["LOCAL_RANK"] = concat(rank);
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(concat(name, '=', value));
  const std::vector<char*> argv = pointers_to(arguments);
  const std::vector<char*> envp = pointers_to(entries);
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const pid_t launcher = getpid();
  const pid_t child = fork();
  if (child < 0) throw Error(concat("cannot start rank ", rank, ": ", std::strerror(errno), "; lower --nproc"));
  if (child > 0) return child;
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launcher) execve(program.c_str(), argv.data(), envp.data());
  _exit(1);
}

/// The ranks that are still running, and how the job has gone so far.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    for (const auto& [process, rank] : ranks_) kill(process, SIGKILL);
    for (const auto& [process, rank] : ranks_) waitpid(process, nullptr, 0);
  }

  void add(pid_t process, int rank) { ranks_[process] = rank; }

  int wait(const sigset_t& signals) {
    constexpr timespec kPoll{.tv_nsec = 100'000'000};
    while (!ranks_.empty() && (Clock::now() < deadline_ || ranks_.contains(saving_))) {
      siginfo_t details{};
      const int number = sigtimedwait(&signals, &details, &kPoll);
      if (number == kSavingSignal) {
        saving_ = details.si_pid;
      } else if (number > 0 && number != SIGCHLD) {
        forward(number);
      }
      std::erase_if(ranks_, [&](const auto& entry) { return has_ended(entry.first, entry.second); });
    }
    return status_;
  }

 private:
  void forward(int number) {
    if (is_sent_by_hand(number) && stopped_at_) {
      if (Clock::now() - *stopped_at_ <= kSignalEcho) return;
      saving_ = 0;
      return end_within({}, kSignalStatus + number);
    }
    if (is_sent_by_hand(number)) stopped_at_ = Clock::now();
    is_stopping_ = is_stopping_ || number != SIGUSR1;
    // Queued, so that a rank can tell it from the signal that a terminal or a scheduler sends to every process.
    for (const auto& [process, rank] : ranks_) sigqueue(process, number, {});
  }

  bool has_ended(pid_t process, int rank) {
    int how = 0;
    if (waitpid(process, &how, WNOHANG) != process) return false;
    if (WIFEXITED(how) && WEXITSTATUS(how) != 0) {
      // Every rank finds the same fault in a config, and rank 0 has printed it.
      const bool is_refused = rank == 0 && WEXITSTATUS(how) == kBadUsage;
      end_within(is_refused ? Clock::duration{} : kGrace, WEXITSTATUS(how));
    } else if (WIFSIGNALED(how) && is_stopping_ && std::ranges::count(kStopSignals, WTERMSIG(how)) > 0) {
      end_within({}, kSignalStatus + WTERMSIG(how));  // It had not begun to train.
    } else if (WIFSIGNALED(how)) {
      std::cerr << concat("error: rank ", rank, " was killed by signal ", WTERMSIG(how), " (", strsignal(WTERMSIG(how)),
                          WTERMSIG(how) == SIGKILL ? "), perhaps for lack of memory\n" : ")\n");
      end_within(kGrace, 1);
    }
    return true;
  }

  void end_within(Clock::duration grace, int status) {
    deadline_ = std::min(deadline_, Clock::now() + grace);
    if (status_ == 0) status_ = status;
  }

  std::map<pid_t, int> ranks_;
  pid_t saving_ = 0;
  bool is_stopping_ = false;
  std::optional<Clock::time_point> stopped_at_;
  Clock::time_point deadline_ = Clock::time_point::max();
  int status_ = 0;
};

}  // namespace

int launch_ranks(int count, const std::vector<std::string>& arguments) {
  if (count < 1) throw ConfigError("a job needs at least one rank");
  if (std::getenv("TORCHELASTIC_RUN_ID") != nullptr) {
    throw ConfigError("--nproc: torchrun has started this process already; give it --nproc-per-node instead");
  }
  sigset_t signals;
  sigset_t outer_mask;
  sigemptyset(&signals);
  for (const int number : signals_to_catch()) sigaddset(&signals, number);
  for (const int number : {kSavingSignal, SIGCHLD}) sigaddset(&signals, number);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are thrown away.
  pthread_sigmask(SIG_BLOCK, &signals, &outer_mask);
  const ScopeExit unblock([&] { pthread_sigmask(SIG_SETMASK, &outer_mask, nullptr); });

  const Listener listener = listen_on_loopback(0);
  const StorePtr store = serve_store(listener);
  const Variables variables = job_variables(count, listener.port);
  Job job;
  for (int rank = 0; rank < count; ++rank) job.add(start_rank(rank, arguments, variables, outer_mask), rank);
  return job.wait(signals);
}

void ask_launcher_for_time() {
  if (is_launched_rank()) kill(getppid(), kSavingSignal);
}

bool is_launched_rank() {
  const char* id = std::getenv("TORCHELASTIC_RUN_ID");
  return id != nullptr && std::string_view(id) == kRunId;
}

}  // namespace hookline
