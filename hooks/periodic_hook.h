#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// A base for hooks that act after epochs or after iterations, as their `by_epoch` option says. The default is the
/// runner's own unit. In the iteration-based loop, an epoch is a pass over the data.
class HOOKLINE_API PeriodicHook : public Hook {
 public:
  explicit PeriodicHook(const Config& config) : by_epoch_(config.get_optional<bool>("by_epoch")) {}

  void after_train_epoch(Runner& runner) override {
    if (by_epoch_.value_or(true)) after_step(runner, runner.epoch() + 1, is_last_epoch(runner));
  }

  void after_train_iter(Runner& runner) override {
    if (!by_epoch_.value_or(runner.is_epoch_based())) {
      after_step(runner, runner.iter() + 1, is_last_iter(runner));
    } else if (!runner.is_epoch_based() && end_of_epoch(runner)) {
      after_step(runner, runner.epoch() + 1, is_last_iter(runner));
    }
  }

 protected:
  /// `done` counts the epoch or iteration that has just ended.
  virtual void after_step(Runner& runner, int64_t done, bool is_last) = 0;

 private:
  std::optional<bool> by_epoch_;
};

}  // namespace hookline
