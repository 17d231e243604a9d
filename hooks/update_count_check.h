#pragma once

#include <optional>

#include <hookline/core/config.h>
#include <hookline/runner/runner.h>

namespace hookline {

/// A schedule with `by_update` lays its curve over the updates that `Runner::accumulation` promises.
class UpdateCountCheck {
 public:
  /// Before every iteration. It warns once if the updates have come otherwise.
  void operator()(const Runner& runner, const Location& schedule) {
    const int64_t steps = runner.accumulation().steps;
    const int64_t surplus = runner.num_updates() - runner.iter() / steps;
    if (surplus_.value_or(surplus) != surplus && !std::exchange(has_warned_, true)) {
      schedule.warn("by_update expects an update every ", steps, " iterations, and ", runner.num_updates(),
                    " were reported in ", runner.iter(), ", so the schedule is off its curve; a hook that decides ",
                    "when to update must call Runner::set_accumulation and Runner::report_update");
    }
    surplus_ = surplus;
  }

 private:
  /// Not 0 after a resume with another interval.
  std::optional<int64_t> surplus_;
  bool has_warned_ = false;
};

}  // namespace hookline
