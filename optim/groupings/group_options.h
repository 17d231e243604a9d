#pragma once

#include <hookline/core/config.h>

namespace hookline {

/// The options that a config gives to some parameters. `x_mult` multiplies the optimizer's `x`, and any other key
/// replaces the optimizer's value.
class GroupOptions {
 public:
  explicit GroupOptions(Config config);

  /// Fails if an option is unknown to the optimizer, or has a value of the wrong kind.
  void apply(const Dict& defaults, Dict& options) const;
  void check(const Dict& defaults) const;

  const Config& config() const { return config_; }

 private:
  Config config_;
};

}  // namespace hookline
