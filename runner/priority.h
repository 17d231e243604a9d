#pragma once

#include <string>

#include <hookline/core/config.h>

namespace hookline {

/// From 0, which runs first, to 100. Hooks of equal priority run in the order of their registration.
class HOOKLINE_API Priority {
 public:
  enum Level : uint8_t {
    HIGHEST = 0,
    VERY_HIGH = 10,
    HIGH = 30,
    ABOVE_NORMAL = 40,
    NORMAL = 50,
    BELOW_NORMAL = 60,
    LOW = 70,
    VERY_LOW = 90,
    LOWEST = 100,
  };

  Priority(Level level) : value_(level) {}
  Priority(int value);
  /// A level's name, in any case.
  Priority(const char* name);
  /// A name or a number.
  static Priority from(const Config& config);

  int value() const { return value_; }
  /// The level's name, or else the number.
  std::string name() const;

 private:
  int value_;
};

}  // namespace hookline
