#pragma once

#include <memory>
#include <string>
#include <vector>

#include <hookline/hooks/update_count_check.h>
#include <hookline/optim/schedule.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// Sets one option of every group from a schedule and a warm-up.
class HOOKLINE_API ScheduleHook : public Hook {
 public:
  void on_register(Runner& runner) override;
  void serialize(State& state) override { state("applied", applied_); }
  void before_train_epoch(Runner& runner) override;
  void before_train_iter(Runner& runner) override;

 protected:
  /// `option` is "lr" or "momentum".
  ScheduleHook(std::string option, std::shared_ptr<Schedule> schedule, const Config& config);

  /// Finds a schedule by `policy`, and gives it the options that are not the hook's.
  void choose_schedule(const Config& config, const Registry<Schedule>& registry);

 private:
  bool counts_epochs(const Runner& runner) const;
  ScheduleContext context_of(const Runner& runner) const;
  double value_at(double initial, const ScheduleContext& now) const;
  void apply(Runner& runner, bool even_if_unchanged);

  std::string option_;
  Location place_;
  std::shared_ptr<Schedule> schedule_;
  std::optional<bool> by_epoch_;
  /// What would count iterations counts updates.
  bool by_update_;
  UpdateCountCheck check_updates_;
  Warmup warmup_;
  bool warms_by_epoch_;
  /// The values that were last set, for all groups of all optimizers.
  std::vector<double> applied_;
};

class HOOKLINE_API LrUpdaterHook : public ScheduleHook {
 public:
  explicit LrUpdaterHook(std::shared_ptr<Schedule> schedule, const Config& config = {})
      : ScheduleHook("lr", std::move(schedule), config) {}
  LrUpdaterHook(const Config& config, const Registries& registries) : LrUpdaterHook(nullptr, config) {
    choose_schedule(config, registries.schedules);
  }

  Priority default_priority() const override { return Priority::VERY_HIGH; }
};

/// Its warm-up divides, so that the momentum is high while the rate is low.
class HOOKLINE_API MomentumUpdaterHook : public ScheduleHook {
 public:
  explicit MomentumUpdaterHook(std::shared_ptr<Schedule> schedule, const Config& config = {})
      : ScheduleHook("momentum", std::move(schedule), config) {}
  MomentumUpdaterHook(const Config& config, const Registries& registries) : MomentumUpdaterHook(nullptr, config) {
    choose_schedule(config, registries.momentum_schedules);
  }

  Priority default_priority() const override { return Priority::HIGH; }
};

}  // namespace hookline
