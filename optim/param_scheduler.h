#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <hookline/core/state.h>
#include <hookline/optim/shared_value.h>

namespace hookline {

/// A step of a ParamScheduler, for one group.
struct SchedulerStep {
  /// Since the scheduler's `begin`, and the number of them up to its `end`.
  int64_t step = 0;
  int64_t steps = 1;
  /// The steps in one unit of its options: an epoch's length under `convert_to_iter_based`, and otherwise 1.
  int64_t scale = 1;
  /// What the group was configured with.
  double initial = 0;
  size_t group = 0;
  size_t groups = 1;
};

/// An entry of `param_scheduler`. Unlike a Schedule it changes the value that it finds, so that entries compound.
class HOOKLINE_API ParamScheduler {
 public:
  virtual ~ParamScheduler() = default;

  /// The option of a group that it changes. "momentum" stands for the first of `betas` too.
  std::string option = "lr";

  /// Step 0 is before the first epoch or iteration that it covers.
  virtual double next(double current, const SchedulerStep& now) const = 0;

  /// For one that reacts to validation: whether the values should change now, to what `after_plateau` gives.
  virtual bool sees_plateau(const Scalars& /*metrics*/) { return false; }
  virtual double after_plateau(double current, const SchedulerStep& /*now*/) const { return current; }
  virtual void serialize(State& /*state*/) {}
  /// Whether validations are all that it reacts to, so that it needs no epochs.
  virtual bool follows_validation() const { return false; }
  /// Its floor or its peak, if that is the same for all groups.
  virtual std::optional<SharedValue> shared_value() const { return std::nullopt; }
};

}  // namespace hookline
