#pragma once

#include <hookline/hooks/loggers/logger_hook.h>

namespace hookline {

class MlflowClient;

/// Logs to the MLflow server at `tracking_uri`, or else at MLFLOW_TRACKING_URI. A resumed run continues its MLflow run.
/// A server that is away or slow never holds training up.
class HOOKLINE_API MlflowLoggerHook : public LoggerHook {
 public:
  explicit MlflowLoggerHook(const Config& config = {});

  void serialize(State& state) override;
  void before_run(Runner& runner) override;

 protected:
  void log(Runner& runner, const LogRecord& record) override;

 private:
  std::string server_;
  std::string experiment_;
  std::optional<std::string> run_name_;
  Dict tags_;
  Dict params_;
  uint64_t token_ = 0;
  std::shared_ptr<MlflowClient> client_;
};

}  // namespace hookline
