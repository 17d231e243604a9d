#pragma once

#include <memory>
#include <string>
#include <vector>

#include <hookline/optim/schedule.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// Sets every group's learning rate from a schedule, and multiplies it by a warm-up.
class HOOKLINE_API LrUpdaterHook : public Hook {
 public:
  /// Finds the schedule by `policy`, and gives it the options that are not the hook's.
  LrUpdaterHook(const Config& config, const Registries& registries);
  explicit LrUpdaterHook(std::shared_ptr<Schedule> schedule, const Config& config = {});

  Priority default_priority() const override { return Priority::VERY_HIGH; }
  void serialize(State& state) override { state("applied", applied_); }
  void before_train_epoch(Runner& runner) override;
  void before_train_iter(Runner& runner) override;

 private:
  double warmup_factor(const Runner& runner) const;
  void apply(Runner& runner, bool even_if_unchanged);

  std::shared_ptr<Schedule> schedule_;
  std::optional<bool> by_epoch_;
  std::string warmup_;
  int64_t warmup_length_;
  double warmup_ratio_;
  bool warmup_by_epoch_;
  /// The rates that were last set, for all groups of all optimizers.
  std::vector<double> applied_;
};

}  // namespace hookline
