#pragma once

#include <string>
#include <vector>

#include <hookline/core/ordered_map.h>

namespace hookline {

struct Point {
  double iteration;
  double value;
};

/// The numbers in a .log.json, by key. Those of validation have "val " before theirs.
OrderedMap<std::vector<Point>> read_training_log(const std::string& file);

}  // namespace hookline
