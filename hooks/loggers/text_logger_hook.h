#pragma once

#include <chrono>
#include <fstream>

#include <hookline/hooks/loggers/logger_hook.h>

namespace hookline {

/// Writes mmcv's log lines and its `.log.json`. On a terminal, a progress bar replaces the training lines.
class HOOKLINE_API TextLoggerHook : public LoggerHook {
 public:
  explicit TextLoggerHook(const Config& config = {}) : LoggerHook(config) {}

  void before_run(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void after_run(Runner& runner) override;
  void on_exception(Runner& runner) override;

 protected:
  void log(Runner& runner, const LogRecord& record) override;

 private:
  using Clock = std::chrono::steady_clock;

  double iters_per_second(const Runner& runner) const;
  double seconds_left(const Runner& runner) const;
  std::string training_line(const Runner& runner, const LogRecord& record) const;
  void write_json(const Value& line);

  std::filesystem::path json_path_;
  std::ofstream json_;
  bool has_bar_ = false;
  int64_t first_iter_ = 0;
  Clock::time_point started_;
  Clock::time_point bar_drawn_;
};

}  // namespace hookline
