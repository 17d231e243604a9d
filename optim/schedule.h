#pragma once

#include <cstdint>

#include <hookline/core/api.h>

namespace hookline {

/// A learning rate policy: an `lr_config`'s `policy`. It has no state, so a resumed run needs nothing from it.
class HOOKLINE_API Schedule {
 public:
  virtual ~Schedule() = default;

  /// The rate after `done` of `total` steps, which are epochs or iterations as `by_epoch` says, before any warm-up.
  virtual double rate(double initial, int64_t done, int64_t total) const = 0;
};

}  // namespace hookline
