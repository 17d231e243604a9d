#pragma once

#include <filesystem>

#include <hookline/core/value.h>
#include <hookline/tools/cli/training_log.h>

namespace hookline {

/// What a run has left: ours, mmcv's or mmengine's.
struct RunFolder {
  /// Of a work folder, its last run with all the parts between resumes. Of a log, that alone.
  static RunFolder read(const std::string& path);

  std::string name;
  TrainingLog log;
  /// Our results.json, or null.
  Value results;
  /// As text, by dotted key. Upstream's config is Python, which is not run: each of its variables is one setting.
  OrderedMap<std::string> settings;
  std::filesystem::path config_file;
};

}  // namespace hookline
