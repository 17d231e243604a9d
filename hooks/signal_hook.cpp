#include <hookline/hooks/signal_hook.h>

#include <atomic>
#include <ctime>
#include <unistd.h>

#include <hookline/parallel/signals.h>

namespace hookline {
namespace {

std::atomic<int> stop_signal = 0;
std::atomic<int64_t> stop_time = 0;
std::atomic<bool> save_wanted = false;
std::atomic<void (*)(int)> chained_handler = nullptr;

void on_signal(int number, siginfo_t* details, void* /*context*/) {
  if (number == SIGUSR1) {
    save_wanted = true;
    return;
  }
  int none = 0;
  stop_signal.compare_exchange_strong(none, number);
  // A queued one is from our launcher, which acts on a second signal itself.
  if (details->si_code == SI_QUEUE || !is_sent_by_hand(number)) return;
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * 1'000'000'000 + clock.tv_nsec;
  int64_t first = 0;
  if (!stop_time.compare_exchange_strong(first, now) && std::chrono::nanoseconds(now - first) > kSignalEcho) {
    if (number == SIGINT && chained_handler != nullptr) return chained_handler.load()(number);
    _exit(kSignalStatus + number);
  }
}

}  // namespace

void SignalHook::before_run(Runner& /*runner*/) {
  if (!previous_.empty()) return;
  stop_signal = 0;
  stop_time = 0;
  save_wanted = false;
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (const int number : signals_to_catch()) sigaction(number, &action, &previous_[number]);
  const struct sigaction& earlier = previous_[SIGINT];
  const bool has_handler =
      (earlier.sa_flags & SA_SIGINFO) == 0 && earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN;
  chained_handler = is_embedded_ && has_handler ? earlier.sa_handler : nullptr;
}

SignalHook::~SignalHook() {
  for (const auto& [number, action] : previous_) sigaction(number, &action, nullptr);
}

int SignalHook::exit_status() const {
  return exit_status_ == 0 && is_embedded_ && stop_signal != 0 ? kSignalStatus + stop_signal : exit_status_;
}

void SignalHook::after_iter(Runner& runner) {
  if (runner.mode() == Mode::train) poll(runner);
}

void SignalHook::after_epoch(Runner& runner) { poll(runner); }

void SignalHook::poll(Runner& runner) {
  const int number = exit_status_ == 0 ? stop_signal.load() : 0;
  if ((save_wanted.exchange(false) || number != 0) && !runner.checkpoint_dir().empty())
    runner.request_checkpoint({.is_unscheduled = true});
  if (number == 0) return;
  exit_status_ = kSignalStatus + number;
  runner.request_stop(signal_name(number));
}

// Another rank may have had the signal.
void SignalHook::after_run(Runner& runner) {
  for (const int number : kStopSignals) {
    if (runner.stop_reason() == signal_name(number)) exit_status_ = kSignalStatus + number;
  }
}

}  // namespace hookline
