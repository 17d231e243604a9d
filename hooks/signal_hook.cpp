#include <hookline/hooks/signal_hook.h>

#include <atomic>
#include <ctime>
#include <unistd.h>

namespace hookline {
namespace {

constexpr int kSignalStatus = 128;

// `timeout` signals its child and then the whole group. That is one request, and must not pass for an impatient second.
constexpr int64_t kEchoNanoseconds = 10'000'000;

std::atomic<int> stop_signal = 0;
std::atomic<int64_t> stop_time = 0;
std::atomic<bool> save_wanted = false;

void on_signal(int number) {
  if (number == SIGUSR1) {
    save_wanted = true;
    return;
  }
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * 1'000'000'000 + clock.tv_nsec;
  int64_t first = 0;
  if (stop_time.compare_exchange_strong(first, now)) {
    stop_signal = number;
  } else if (now - first > kEchoNanoseconds) {
    _exit(kSignalStatus + number);
  }
}

}  // namespace

void SignalHook::before_run(Runner& /*runner*/) {
  if (previous_) return;
  stop_signal = 0;
  stop_time = 0;
  save_wanted = false;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  auto& previous = previous_.emplace();
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals.at(i), &action, &previous.at(i));
}

SignalHook::~SignalHook() {
  for (size_t i = 0; previous_ && i < kSignals.size(); ++i) sigaction(kSignals[i], &(*previous_)[i], nullptr);
}

void SignalHook::after_iter(Runner& runner) {
  if (runner.mode() == Mode::train) poll(runner);
}

void SignalHook::after_epoch(Runner& runner) { poll(runner); }

void SignalHook::poll(Runner& runner) {
  const int number = exit_status_ == 0 ? stop_signal.load() : 0;
  if ((save_wanted.exchange(false) || number != 0) && !runner.checkpoint_dir().empty()) runner.request_checkpoint();
  if (number == 0) return;
  exit_status_ = kSignalStatus + number;
  runner.request_stop(number == SIGINT ? "SIGINT" : "SIGTERM");
}

}  // namespace hookline
