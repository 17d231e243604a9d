#pragma once

#include <array>
#include <chrono>
#include <csignal>
#include <map>
#include <string>
#include <vector>

namespace hookline {

/// A process that a signal has stopped exits with this plus the signal's number.
inline constexpr int kSignalStatus = 128;

/// `timeout` signals its child and then the whole group. That is one request, and must not pass for an impatient
/// second.
inline constexpr std::chrono::milliseconds kSignalEcho{10};

/// Those that ask a run to save and stop. Schedulers warn of a time limit with the last two.
inline constexpr std::array kStopSignals{SIGTERM, SIGINT, SIGHUP, SIGUSR2, SIGXCPU};

/// Of a stop signal. It is also the reason that the run gives for stopping.
inline std::string signal_name(int number) {
  const std::map<int, const char*> names{
      {SIGTERM, "SIGTERM"}, {SIGINT, "SIGINT"}, {SIGHUP, "SIGHUP"}, {SIGUSR2, "SIGUSR2"}, {SIGXCPU, "SIGXCPU"}};
  return names.at(number);
}

/// Whether a second one means "now". The others repeat by themselves: a closed terminal and its shell each hang up.
inline bool is_sent_by_hand(int number) { return number == SIGTERM || number == SIGINT; }

/// The stop signals and SIGUSR1, but not SIGHUP under `nohup`.
inline std::vector<int> signals_to_catch() {
  std::vector<int> numbers{SIGUSR1};
  for (const int number : kStopSignals) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (number != SIGHUP || action.sa_handler != SIG_IGN) numbers.push_back(number);
  }
  return numbers;
}

/// Tells our launcher, if it has started this rank, not to end it while it saves after a failure.
void ask_launcher_for_time();

}  // namespace hookline
