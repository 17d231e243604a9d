#pragma once

#include <filesystem>
#include <fstream>

#include <hookline/hooks/loggers/logger_hook.h>

namespace hookline {

/// Writes TensorBoard's event files to `log_dir`, by default tf_logs in the work folder.
class HOOKLINE_API TensorboardLoggerHook : public LoggerHook {
 public:
  explicit TensorboardLoggerHook(const Config& config = {});

  void before_run(Runner& runner) override;

 protected:
  void log(Runner& runner, const LogRecord& record) override;

 private:
  void append(const std::string& record);

  std::optional<std::string> folder_;
  /// Empty when there is nothing to write to.
  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace hookline
