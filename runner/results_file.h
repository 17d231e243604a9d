#pragma once

#include <hookline/runner/forward_pass.h>
#include <hookline/runner/progress.h>

namespace hookline {

/// The work folder's results.json, whose keys docs/logging.md lists. A failure to write it is only a warning.
class ResultsFile {
 public:
  ResultsFile(Runner& runner, const LoopState& state, const ForwardPass& forward)
      : runner_(runner), state_(state), forward_(forward) {}

  /// Moves another run's file aside.
  void begin(bool is_resumed);
  /// For whoever watches, and for a process that is killed. It writes every few seconds at most.
  void update();
  /// Only the first call counts.
  void end(const std::exception_ptr& error);

 private:
  using Clock = std::chrono::steady_clock;

  void write(const std::string& status, const Value& reason);
  Dict seconds() const;

  Runner& runner_;
  const LoopState& state_;
  const ForwardPass& forward_;
  Clock::time_point made_ = Clock::now();
  std::optional<Clock::time_point> begun_;
  Clock::time_point written_;
  int64_t start_iter_ = 0;
  bool is_resumed_ = false;
  bool is_claimed_ = false;
  bool has_ended_ = false;
};

}  // namespace hookline
