#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include <hookline/core/api.h>
#include <hookline/optim/shared_value.h>

namespace hookline {

struct Warmup {
  enum class Shape : uint8_t { constant, linear, exp };

  double factor(int64_t iter) const {
    const double left = 1 - static_cast<double>(iter) / static_cast<double>(iters);
    if (shape == Shape::linear) return 1 - left * (1 - ratio);
    return shape == Shape::exp ? std::pow(ratio, left) : ratio;
  }

  Shape shape = Shape::constant;
  /// 0 if there is none.
  int64_t iters = 0;
  double ratio = 1;
};

/// Where a run stands, for a schedule. With `by_update`, its iterations are updates.
struct ScheduleContext {
  double fraction() const { return static_cast<double>(done) / static_cast<double>(total); }

  /// In epochs or in iterations, as `by_epoch` says.
  int64_t done = 0;
  int64_t total = 1;
  bool by_epoch = true;
  int64_t iter = 0;
  int64_t epoch_length = 1;
  Warmup warmup = {};
  /// Which of the optimizer's groups is meant.
  size_t group = 0;
  size_t groups = 1;
};

/// A `policy` of `lr_config` or `momentum_config`. It has no state, so a resumed run needs nothing from it.
class HOOKLINE_API Schedule {
 public:
  virtual ~Schedule() = default;

  /// The value for a group that was configured with `initial`, apart from any warm-up.
  virtual double rate(double initial, const ScheduleContext& now) const = 0;
  /// The learning rate within the warm-up. By default that multiplies a schedule that is decaying already.
  virtual double warm_rate(double initial, const ScheduleContext& now) const {
    return rate(initial, now) * now.warmup.factor(now.iter);
  }
  /// Whether it counts iterations in either loop, and never epochs.
  virtual bool needs_iterations() const { return false; }
  /// Its floor or its peak, if that is the same for all groups.
  virtual std::optional<SharedValue> shared_value() const { return std::nullopt; }
};

}  // namespace hookline
