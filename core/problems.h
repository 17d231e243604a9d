#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/error.h>

namespace hookline {

/// While one lives, this thread's `attempt`s note a ConfigError and go on, so that all of a config's faults are found
/// at once.
class HOOKLINE_API ProblemList {
 public:
  ProblemList();
  ProblemList(const ProblemList&) = delete;
  ProblemList& operator=(const ProblemList&) = delete;
  ~ProblemList();

  /// Does nothing if it has the message already.
  void add(const std::string& message);
  const std::vector<std::string>& messages() const { return messages_; }

 private:
  std::vector<std::string> messages_;
  ProblemList* outer_;
};

/// Runs a step of reading a config. If there is a ProblemList it returns the step's error, and if not it throws it.
HOOKLINE_API std::optional<ConfigError> attempt(const std::function<void()>& step);

/// All that is wrong with one config, a line each.
class HOOKLINE_API ConfigErrors : public ConfigError {
 public:
  explicit ConfigErrors(std::vector<std::string> messages);

  const std::vector<std::string>& messages() const { return *messages_; }

 private:
  std::shared_ptr<const std::vector<std::string>> messages_;
};

}  // namespace hookline
