#pragma once

#include <memory>
#include <vector>

#include <hookline/hooks/update_count_check.h>
#include <hookline/optim/param_scheduler.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// Runs the list under `schedulers` on every optimizer. Each entry acts from its `begin` to its `end`.
class HOOKLINE_API ParamSchedulerHook : public Hook {
 public:
  ParamSchedulerHook(const Config& config, const Registries& registries);

  Priority default_priority() const override { return Priority::VERY_HIGH; }
  void on_register(Runner& runner) override;
  void serialize(State& state) override;
  void before_run(Runner& runner) override;
  void after_load_checkpoint(Runner& runner) override;
  void before_train_epoch(Runner& runner) override { catch_up(runner, runner.iter()); }
  void before_train_iter(Runner& runner) override;
  void after_val_epoch(Runner& runner) override;

 private:
  struct Entry {
    Config config;
    std::shared_ptr<ParamScheduler> scheduler;
    double begin;
    std::optional<double> end;
    bool is_in_epochs;
    /// Its options are in epochs, and it steps at every iteration.
    bool is_converted;
    /// It steps at every update in place of every iteration.
    bool is_by_update;
  };

  using Change = double (ParamScheduler::*)(double, const SchedulerStep&) const;

  /// Empty outside the entry's span.
  static std::optional<SchedulerStep> step_of(const Entry& entry, const Runner& runner, int64_t count);
  static void apply(const Entry& entry, Runner& runner, SchedulerStep step, Change change);
  Value describe_inputs(Runner& runner) const;
  void catch_up(Runner& runner, int64_t iter);

  std::vector<Entry> entries_;
  /// The groups hold the values for this iteration, or the configured ones if it is -1.
  int64_t applied_iter_ = -1;
  int64_t applied_update_ = 0;
  UpdateCountCheck check_updates_;
  /// All that those values follow from.
  Value inputs_;
};

}  // namespace hookline
