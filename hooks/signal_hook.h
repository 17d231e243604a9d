#pragma once

#include <csignal>
#include <map>

#include <hookline/runner/hook.h>

namespace hookline {

/// From `before_run` until it is destroyed: SIGTERM, SIGINT, SIGHUP, SIGUSR2 and SIGXCPU finish the iteration, save and
/// stop. A second SIGTERM or SIGINT ends the process at once. SIGUSR1 saves and goes on.
class HOOKLINE_API SignalHook : public Hook {
 public:
  SignalHook() = default;
  /// For a program that goes on after the run: a second SIGINT goes to its own handler, if it has one, and a signal
  /// that comes too late to stop the run still sets `exit_status`.
  explicit SignalHook(bool is_embedded) : is_embedded_(is_embedded) {}
  SignalHook(const SignalHook&) = delete;
  SignalHook& operator=(const SignalHook&) = delete;
  ~SignalHook() override;

  Priority default_priority() const override { return Priority::LOWEST; }
  void before_run(Runner& runner) override;
  void after_run(Runner& runner) override;
  void after_iter(Runner& runner) override;
  void after_epoch(Runner& runner) override;

  /// 128 plus the signal that stopped the run, or 0.
  int exit_status() const;

 private:
  void poll(Runner& runner);

  std::map<int, struct sigaction> previous_;
  int exit_status_ = 0;
  bool is_embedded_ = false;
};

}  // namespace hookline
