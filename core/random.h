#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace hookline {

/// A generator that costs nothing to seed (SplitMix64), for use with <random>'s distributions.
class Random {
 public:
  using result_type = uint64_t;

  Random(uint64_t seed, uint64_t epoch, uint64_t index) : state_(mix(mix(mix(seed + kStep) + epoch) + index)) {}

  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return std::numeric_limits<uint64_t>::max(); }
  uint64_t operator()() { return mix(state_ += kStep); }

  /// In [0, 1).
  double uniform() { return static_cast<double>((*this)() >> 11U) * 0x1p-53; }

  // Unlike <random>'s, these give the same numbers with every standard library.
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  bool chance(double probability) { return uniform() < probability; }
  /// From 0 to `count` - 1.
  template <class Integer>
  Integer below(Integer count) {
    return static_cast<Integer>(uniform() * static_cast<double>(count));
  }
  double normal(double mean, double deviation) {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return mean + deviation * radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

  static uint64_t mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31U);
  }

  uint64_t state_;
};

}  // namespace hookline
