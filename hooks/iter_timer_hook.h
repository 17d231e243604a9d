#pragma once

#include <chrono>

#include <hookline/runner/hook.h>

namespace hookline {

/// Logs each training iteration's seconds as "time", and the part spent waiting for its batch as "data_time".
class HOOKLINE_API IterTimerHook : public Hook {
 public:
  Priority default_priority() const override { return Priority::LOW; }
  void before_run(Runner& runner) override;
  void before_train_epoch(Runner& runner) override;
  void before_train_iter(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void after_val_epoch(Runner& runner) override;

 private:
  using Clock = std::chrono::steady_clock;

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  Clock::time_point start_ = Clock::now();
};

}  // namespace hookline
