#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

namespace hookline::bench {

template <class Action>
double milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Runs a `main`, and turns what it throws into a message and a status.
template <class Action>
int reporting_errors(const Action& action) {
  try {
    return action();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace hookline::bench
