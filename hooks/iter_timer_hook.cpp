#include <hookline/hooks/iter_timer_hook.h>

namespace hookline {

void IterTimerHook::before_run(Runner& /*runner*/) { start_ = Clock::now(); }
void IterTimerHook::before_train_epoch(Runner& /*runner*/) { start_ = Clock::now(); }
void IterTimerHook::after_val_epoch(Runner& /*runner*/) { start_ = Clock::now(); }

void IterTimerHook::before_train_iter(Runner& runner) { runner.log_scalar("data_time", elapsed()); }

void IterTimerHook::after_train_iter(Runner& runner) {
  runner.log_scalar("time", elapsed());
  start_ = Clock::now();
}

}  // namespace hookline
