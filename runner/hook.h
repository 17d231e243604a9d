#pragma once

// All that a hook needs until it touches a tensor. This header includes none of LibTorch's, and compiles in a second.

#include <algorithm>
#include <cstdint>

#include <hookline/core/config.h>
#include <hookline/core/log.h>
#include <hookline/core/registries.h>
#include <hookline/core/state.h>
#include <hookline/runner/runner.h>

namespace hookline {

/// Code that runs at the runner's events. Override the ones you need; docs/hooks.md says when each is emitted.
class HOOKLINE_API Hook {
 public:
  virtual ~Hook();

  /// Used when neither the config nor `register_hook` gives one.
  virtual Priority default_priority() const;

  /// Asked once, when it is registered; the runner skips it in other events. The default is whether the class overrides
  /// the event's method.
  virtual bool handles(Event event) const;

  /// Called by `register_hook`, so before any checkpoint is loaded. The place to check options against the model.
  virtual void on_register(Runner& runner);

  /// Names the fields that a checkpoint should keep. It is called both to save and to load them.
  virtual void serialize(State& state);

  virtual void before_run(Runner& runner);
  virtual void after_run(Runner& runner);

  // The generic events are the fallback for the train and val events that a hook does not override.
  virtual void before_epoch(Runner& runner);
  virtual void after_epoch(Runner& runner);
  virtual void before_iter(Runner& runner);
  virtual void after_iter(Runner& runner);

  virtual void before_train_epoch(Runner& runner);
  virtual void after_train_epoch(Runner& runner);
  virtual void before_train_iter(Runner& runner);
  virtual void after_train_iter(Runner& runner);

  virtual void before_val_epoch(Runner& runner);
  /// `runner.metrics()` has the results.
  virtual void after_val_epoch(Runner& runner);
  virtual void before_val_iter(Runner& runner);
  virtual void after_val_iter(Runner& runner);

  /// The place for `runner.add_loss`.
  virtual void before_backward(Runner& runner);
  /// `runner.gradient(name)` is unscaled and multiplied, and not yet checked or clipped.
  virtual void before_optimizer_step(Runner& runner);
  /// `runner.last_update()` says whether the update was skipped, and why.
  virtual void after_optimizer_step(Runner& runner);

  /// `runner.checkpoint()` is what is about to be written, or what was just resumed from.
  virtual void before_save_checkpoint(Runner& runner);
  virtual void after_load_checkpoint(Runner& runner);

  /// The run is ending with `runner.error()`, and `after_run` will not follow.
  virtual void on_exception(Runner& runner);

  // As in mmcv, these count the epoch or iteration in progress, and are false for an n below 1.
  static bool every_n_epochs(const Runner& runner, int64_t n) { return n > 0 && (runner.epoch() + 1) % n == 0; }
  static bool every_n_iters(const Runner& runner, int64_t n) { return n > 0 && (runner.iter() + 1) % n == 0; }
  static bool every_n_inner_iters(const Runner& runner, int64_t n) {
    return n > 0 && (runner.inner_iter() + 1) % n == 0;
  }
  static bool end_of_epoch(const Runner& runner) { return runner.inner_iter() + 1 == runner.epoch_length(); }
  static bool is_last_epoch(const Runner& runner) { return runner.epoch() + 1 == runner.max_epochs(); }
  static bool is_last_iter(const Runner& runner) { return runner.iter() + 1 == runner.max_iters(); }
};

}  // namespace hookline
