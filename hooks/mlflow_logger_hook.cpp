#include <hookline/hooks/mlflow_logger_hook.h>

#include <cstdlib>
#include <random>

#include <hookline/hooks/mlflow_client.h>

namespace hookline {

MlflowLoggerHook::MlflowLoggerHook(const Config& config)
    : LoggerHook(config),
      server_(config.get_optional<std::string>("tracking_uri").value_or("")),
      experiment_(config.get_optional<std::string>("exp_name").value_or("Default")),
      run_name_(config.get_optional<std::string>("run_name")),
      tags_(config.section("tags").value().dict()),
      params_(config.section("params").value().dict()) {
  if (const char* named = std::getenv("MLFLOW_TRACKING_URI"); server_.empty() && named != nullptr) server_ = named;
  config.require(server_.starts_with("http://") || server_.starts_with("https://"), "tracking_uri",
                 "set it, or MLFLOW_TRACKING_URI, to the http or https address of a server");
  if (config.get("log_model", false))
    log_warning(config.where("log_model"), ": has no effect; checkpoints stay in the work folder");
}

void MlflowLoggerHook::serialize(State& state) {
  if (state.is_loading() || client_) state("token", token_);
}

void MlflowLoggerHook::before_run(Runner& runner) {
  if (runner.rank() != 0) return;
  std::random_device source;
  if (token_ == 0) token_ = std::uniform_int_distribution<uint64_t>(1)(source);
  client_ = std::make_shared<MlflowClient>(
      MlflowRun{server_, experiment_, run_name_.value_or(runner.timestamp()), token_, tags_, params_});
}

void MlflowLoggerHook::log(Runner& /*runner*/, const LogRecord& record) {
  if (client_) client_->log(record.step, record.tagged());
}

void MlflowLoggerHook::after_run(Runner& runner) {
  if (client_) client_->finish(runner.stop_reason().value_or("").starts_with("SIG") ? "KILLED" : "FINISHED");
}

void MlflowLoggerHook::on_exception(Runner& /*runner*/) {
  if (client_) client_->finish("FAILED");
}

}  // namespace hookline
