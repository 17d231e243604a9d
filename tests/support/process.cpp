#include <hookline/tests/support/process.h>

#include <csignal>
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#include <hookline/core/text.h>
#include <hookline/core/version.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {

Process::Process(std::vector<std::string> command) {
  static int count = 0;
  log_ = fs::absolute(concat("process", ++count));
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (log_ + ".out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (log_ + ".err").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int problem = posix_spawnp(&id_, words.front(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (problem != 0) throw Error("cannot start " + command.front());
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const { kill(id_, number); }

void Process::await_output(const std::string& text) const {
  if (eventually([&] { return contains(read_file(log_ + ".out"), text); })) return;
  throw Error(concat("the process never printed ", text, ": ", read_file(log_ + ".err")));
}

Finished Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(log_ + ".out"),
          read_file(log_ + ".err")};
}

std::vector<std::string> hookline_command(std::vector<std::string> arguments) {
  // The one beside this process's library, which may be that of the simulated GPU.
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&describe_build), &library);
  arguments.insert(arguments.begin(), fs::path(library.dli_fname).parent_path().parent_path() / "bin/hookline");
  return arguments;
}

Finished run_hookline(std::vector<std::string> arguments) {
  return Process(hookline_command(std::move(arguments))).wait();
}

testing::AssertionResult python_succeeds(const std::string& program) {
  const Finished done = Process({python(), "-c", "import torch, numpy as np\n" + program}).wait();
  return done.status == 0 ? testing::AssertionSuccess() : testing::AssertionFailure() << done.err;
}

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 12'000 && !condition(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return condition();
}

}  // namespace hookline::test
