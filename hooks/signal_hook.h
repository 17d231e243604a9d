#pragma once

#include <array>
#include <csignal>

#include <hookline/runner/hook.h>

namespace hookline {

/// From `before_run` until it is destroyed: SIGTERM and SIGINT finish the iteration, save and stop, and a second one
/// ends the process at once. SIGUSR1 saves and goes on.
class HOOKLINE_API SignalHook : public Hook {
 public:
  SignalHook() = default;
  SignalHook(const SignalHook&) = delete;
  SignalHook& operator=(const SignalHook&) = delete;
  ~SignalHook() override;

  Priority default_priority() const override { return Priority::LOWEST; }
  void before_run(Runner& runner) override;
  void after_run(Runner& runner) override;
  void after_iter(Runner& runner) override;
  void after_epoch(Runner& runner) override;

  /// 128 plus the signal that stopped the run, or 0.
  int exit_status() const { return exit_status_; }

 private:
  static constexpr std::array kSignals{SIGTERM, SIGINT, SIGUSR1};

  void poll(Runner& runner);

  std::optional<std::array<struct sigaction, kSignals.size()>> previous_;
  int exit_status_ = 0;
};

}  // namespace hookline
