#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/finding.h>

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
  void add(const std::string& message) { add_finding({.message = message}); }
  void add_finding(const Finding& finding);
  const std::vector<std::string>& messages() const { return messages_; }
  const std::vector<Finding>& findings() const { return findings_; }

 private:
  std::vector<std::string> messages_;
  std::vector<Finding> findings_;
  ProblemList* outer_;
};

/// Runs a step of reading a config. If there is a ProblemList it returns the step's error, and if not it throws it.
HOOKLINE_API std::optional<ConfigError> attempt(const std::function<void()>& step);

/// All that is wrong with one config, a line each.
class HOOKLINE_API ConfigErrors : public ConfigError {
 public:
  explicit ConfigErrors(std::vector<std::string> messages);
  explicit ConfigErrors(const ProblemList& problems);

  const std::vector<std::string>& messages() const { return *messages_; }
  const std::vector<Finding>& findings() const { return *findings_; }

 private:
  std::shared_ptr<const std::vector<std::string>> messages_;
  std::shared_ptr<std::vector<Finding>> findings_ = std::make_shared<std::vector<Finding>>();
};

}  // namespace hookline
