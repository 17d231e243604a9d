#pragma once

// Shapes and options that several schedules share.

#include <algorithm>
#include <cmath>
#include <numbers>

#include <hookline/core/registries.h>
#include <hookline/optim/shared_value.h>

namespace hookline {

inline double ratio_of(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

/// Falls from 1 to 0 as `progress` goes from 0 to 1.
inline double half_cosine(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }

enum class Curve : uint8_t { cosine, line };

inline double interpolate(Curve curve, double from, double to, double progress) {
  return curve == Curve::line ? from + (to - from) * progress : to + (from - to) * half_cosine(progress);
}

inline Curve read_curve(const Config& config) {
  return config.choice("anneal_strategy", {"cos", "linear"}) == "cos" ? Curve::cosine : Curve::line;
}

inline double read_at_least_0(const Config& config, std::string_view key, std::optional<double> fallback = {}) {
  const double number = fallback ? config.get(key, *fallback) : config.get<double>(key);
  config.require(number >= 0, key, "must not be negative");
  return number;
}

inline double read_fraction(const Config& config, std::string_view key, double fallback) {
  const double fraction = config.get(key, fallback);
  config.require(fraction >= 0 && fraction <= 1, key, "must be from 0 to 1");
  return fraction;
}

/// Where a decay ends: at `key`, or at `key`_ratio times where it began.
class Floor {
 public:
  Floor(const Config& config, const std::string& key, bool is_required = true)
      : value_(config.get_optional<double>(key)),
        ratio_(config.get_optional<double>(key + "_ratio")),
        key_(key),
        place_(config.locate(key)) {
    config.require(value_ ? !ratio_ : ratio_ || !is_required, key, concat("give either ", key, " or ", key, "_ratio"));
    config.require(value_.value_or(0) >= 0, key, "must not be negative");
    config.require(ratio_.value_or(0) >= 0, key + "_ratio", "must not be negative");
  }

  double of(double initial) const { return value_.value_or(initial * ratio_.value_or(0)); }
  SharedValue shared() const { return {.place = place_, .value = value_.value_or(0), .ratio_key = key_ + "_ratio"}; }

 private:
  std::optional<double> value_;
  std::optional<double> ratio_;
  std::string key_;
  Location place_;
};

/// One number for all groups, or a list with one for each.
class PerGroup {
 public:
  PerGroup(const Config& config, std::string_view key, std::optional<double> fallback = {})
      : values_(fallback ? config.get(key, std::vector{*fallback}) : config.get<std::vector<double>>(key)),
        place_(config.locate(key)) {
    config.require(!values_.empty() && std::ranges::min(values_) >= 0, key, "must be numbers that are not negative");
  }

  double of(size_t group, size_t groups) const {
    if (values_.size() == 1 || values_.size() == groups) return values_[values_.size() == 1 ? 0 : group];
    place_.fail("has ", values_.size(), " values for ", groups, " groups; give one, or one for each");
  }

  std::optional<SharedValue> shared() const {
    if (values_.size() > 1) return std::nullopt;
    return SharedValue{.place = place_, .value = values_.front(), .is_floor = false};
  }

 private:
  std::vector<double> values_;
  Location place_;
};

/// The periods between warm restarts.
class Restarts {
 public:
  struct Position {
    /// 0 after the last period.
    int64_t period;
    int64_t offset;
    double weight;
  };

  explicit Restarts(const Config& config)
      : periods_(config.get<std::vector<int64_t>>("periods")),
        weights_(config.get("restart_weights", std::vector{1.0})) {
    config.require(!periods_.empty() && std::ranges::min(periods_) >= 1 && std::ranges::max(periods_) <= INT32_MAX,
                   "periods", "must each be from 1 to 2^31");
    config.require(weights_.size() == periods_.size(), "restart_weights", "needs one weight for each of the periods");
  }

  /// `scale` turns the periods into the unit of `step`.
  Position locate(int64_t step, int64_t scale = 1) const {
    for (size_t i = 0; i < periods_.size(); step -= periods_[i++] * scale) {
      if (step < periods_[i] * scale) return {periods_[i] * scale, step, weights_[i]};
    }
    return {0, 0, 0};
  }

 private:
  std::vector<int64_t> periods_;
  std::vector<double> weights_;
};

/// The one-cycle policy: from a start to a peak, with three phases back to the start, and on to a last value.
class Cycle {
 public:
  explicit Cycle(const Config& config)
      : rising_share_(read_fraction(config, "pct_start", 0.3)),
        curve_(read_curve(config)),
        has_three_phases_(config.get("three_phase", false)) {}

  double at(int64_t step, int64_t steps, double start, double peak, double last) const {
    const auto now = static_cast<double>(std::min(step, steps - 1));
    const double top = rising_share_ * static_cast<double>(steps) - 1;
    const auto between = [&](double begin, double end, double from, double to) {
      return interpolate(curve_, from, to, end == begin ? 1 : (now - begin) / (end - begin));
    };
    const auto end = static_cast<double>(steps - 1);
    if (now <= top) return between(0, top, start, peak);
    if (!has_three_phases_) return between(top, end, peak, last);
    return now <= 2 * top ? between(top, 2 * top, peak, start) : between(2 * top, end, start, last);
  }

 private:
  double rising_share_;
  Curve curve_;
  bool has_three_phases_;
};

/// One cycle of a learning rate, whose ends are fractions of its peak.
class RateCycle {
 public:
  RateCycle(const Config& config, std::string_view peak_key)
      : cycle_(config),
        peak_(config, peak_key),
        first_divisor_(config.get("div_factor", 25.0)),
        last_divisor_(config.get("final_div_factor", 1e4)),
        steps_(config.get_optional<int>("total_steps")) {
    config.require(first_divisor_ > 0, "div_factor", "must be above 0");
    config.require(last_divisor_ > 0, "final_div_factor", "must be above 0");
    config.require(steps_.value_or(1) >= 1, "total_steps", "must be at least 1");
  }

  double at(int64_t step, int64_t default_steps, int64_t scale, size_t group, size_t groups) const {
    const double peak = peak_.of(group, groups);
    const double start = peak / first_divisor_;
    return cycle_.at(step, steps_ ? *steps_ * scale : default_steps, start, peak, start / last_divisor_);
  }

  const PerGroup& peak() const { return peak_; }

 private:
  Cycle cycle_;
  PerGroup peak_;
  double first_divisor_;
  double last_divisor_;
  std::optional<int> steps_;
};

}  // namespace hookline
