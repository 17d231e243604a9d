#pragma once

#include <c10/core/Device.h>

#include <hookline/runner/runner.h>

namespace hookline {

/// The generators that a model and hooks draw from: the CPU's, the device's, and any others.
struct RandomState {
  void seed(uint64_t seed) const;
  Dict save() const;
  /// Of those that `saved` has.
  void restore(const Value& saved) const;

  c10::Device device;
  std::shared_ptr<Generators> others;
};

}  // namespace hookline
