#pragma once

#include <functional>
#include <vector>

#include <hookline/core/api.h>

namespace hookline {

/// When it ends, puts back what a recipe or a job changes for the whole process: the log's level, the number of
/// threads, and the choice of kernels and algorithms. Not part of the public API.
class HOOKLINE_API ProcessSettings {
 public:
  ProcessSettings();
  ProcessSettings(const ProcessSettings&) = delete;
  ProcessSettings& operator=(const ProcessSettings&) = delete;
  ~ProcessSettings();

 private:
  std::vector<std::function<void()>> undo_;
};

}  // namespace hookline
