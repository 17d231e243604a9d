#pragma once

#include <optional>
#include <string>
#include <vector>

#include <hookline/core/api.h>
#include <hookline/core/ordered_map.h>

namespace hookline {

struct Point {
  double iteration;
  double value;
};

struct TrainingLog {
  /// The numbers by key. Those of validation have "val " before theirs.
  OrderedMap<std::vector<Point>> series;
  /// For the log of a resumed run: which of the others has the part before it.
  std::optional<size_t> previous;
};

/// Reads .log.json files together, so that the parts of a resumed run count iterations from its start.
HOOKLINE_API std::vector<TrainingLog> read_training_logs(const std::vector<std::string>& files);

/// The series of one file.
HOOKLINE_API OrderedMap<std::vector<Point>> read_training_log(const std::string& file);

}  // namespace hookline
