#pragma once

#include <chrono>

namespace hookline {

/// A process that a signal has stopped exits with this plus the signal's number.
inline constexpr int kSignalStatus = 128;

/// `timeout` signals its child and then the whole group. That is one request, and must not pass for an impatient
/// second.
inline constexpr std::chrono::milliseconds kSignalEcho{10};

}  // namespace hookline
