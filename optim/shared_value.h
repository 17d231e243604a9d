#pragma once

#include <string>

#include <hookline/core/finding.h>

namespace hookline {

class Optimizer;

/// An option of a schedule that is one number for all groups, whatever `lr_mult` and its kin have made of them.
struct SharedValue {
  Location place;
  double value = 0;
  /// A floor, such as `eta_min`, or else a value that replaces each group's own, such as `max_lr`.
  bool is_floor = true;
  /// The option that gives a floor as a ratio of each group's own value, if there is one.
  std::string ratio_key = {};
};

/// Warns if it undoes what a group's `option` was configured with, as when it trains a group whose `lr_mult` is 0.
HOOKLINE_API void warn_if_overrides_groups(const SharedValue& shared, const std::string& option,
                                           const Optimizer& optimizer);

}  // namespace hookline
