#include <hookline/hooks/loggers/mlflow_logger_hook.h>

#include <cstdlib>
#include <random>

#include <hookline/hooks/loggers/mlflow_client.h>

namespace hookline {

MlflowLoggerHook::MlflowLoggerHook(const Config& config)
    : LoggerHook(config),
      server_(config.get_optional<std::string>("tracking_uri").value_or("")),
      experiment_(config.get_optional<std::string>("exp_name").value_or("")),
      run_name_(config.get_optional<std::string>("run_name")),
      tags_(config.section("tags").value().dict()),
      params_(config.section("params").value().dict()) {
  if (const char* named = std::getenv("MLFLOW_TRACKING_URI"); server_.empty() && named != nullptr) server_ = named;
  config.require(server_.starts_with("http://") || server_.starts_with("https://"), "tracking_uri",
                 "set it, or MLFLOW_TRACKING_URI, to the http or https address of a server");
  if (config.get("log_model", false))
    config.locate("log_model").warn("has no effect; checkpoints stay in the work folder");
}

void MlflowLoggerHook::serialize(State& state) {
  if (state.is_loading() || client_) state("token", token_);
}

void MlflowLoggerHook::before_run(Runner& runner) {
  if (runner.rank() != 0) return;
  std::random_device source;
  if (token_ == 0) token_ = std::uniform_int_distribution<uint64_t>(1)(source);
  MlflowSettings settings = MlflowSettings::from_environment();
  const std::string name = run_name_.value_or(settings.run_id.empty() ? runner.timestamp() : "");
  client_ = std::make_shared<MlflowClient>(MlflowRun{server_, experiment_, name, token_, tags_, params_},
                                           std::move(settings));
  // Whoever waits for FINISHED goes on to read the last checkpoint, which is written after `after_run`.
  runner.at_exit([client = client_, &runner] {
    client->finish(runner.error() ? "FAILED" : runner.is_interrupted() ? "KILLED" : "FINISHED");
  });
}

void MlflowLoggerHook::log(Runner& /*runner*/, const LogRecord& record) {
  if (client_) client_->log(record.step, record.tagged());
}

}  // namespace hookline
