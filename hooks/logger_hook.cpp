#include <hookline/hooks/logger_hook.h>

namespace hookline {

LoggerHook::LoggerHook(const Config& config)
    : interval_(config.get<int64_t>("interval", 10)),
      by_epoch_(config.get_optional<bool>("by_epoch")),
      ignores_last_(config.get("ignore_last", true)),
      logs_largest_lr_(config.get("largest_lr", false)) {
  config.require(interval_ >= 1, "interval", "must be at least 1");
}

void LoggerHook::on_register(Runner& runner) { window_ = runner.log_buffer().open_window(); }

void LoggerHook::before_train_epoch(Runner& /*runner*/) {
  if (by_epoch_.value_or(true)) window_->take();
}

LogRecord LoggerHook::start_record(const Runner& runner) const {
  const bool by_epoch = by_epoch_.value_or(runner.is_epoch_based());
  return {.mode = runner.mode(),
          .epoch = runner.epoch() + 1,
          .iter = (by_epoch ? runner.inner_iter() : runner.iter()) + 1,
          .iters = by_epoch ? runner.epoch_length() : runner.max_iters(),
          .by_epoch = by_epoch};
}

void LoggerHook::finish_record(Runner& runner, LogRecord record, Scalars values) {
  for (const std::string& name : runner.optimizers().keys()) {
    const std::vector<double> rates = runner.current_lr(name);
    if (!rates.empty()) record.lr.set(name, logs_largest_lr_ ? std::ranges::max(rates) : rates.front());
  }
  record.values = std::move(values);
  if (runner.rank() == 0) log(runner, record);
}

void LoggerHook::before_train_iter(Runner& runner) {
  LogRecord record = start_record(runner);
  if (record.iter % interval_ == 0 || (!ignores_last_ && record.iter == record.iters)) due_ = std::move(record);
}

void LoggerHook::log_if_due(Runner& runner) {
  if (std::optional<LogRecord> record = std::exchange(due_, std::nullopt))
    finish_record(runner, *record, window_->take(runner.world()));
}

void LoggerHook::after_train_iter(Runner& runner) { log_if_due(runner); }

// An evaluation that interrupts this iteration's event belongs after the iteration's own line.
void LoggerHook::before_val_epoch(Runner& runner) {
  if (runner.is_emitting(Event::after_train_iter)) log_if_due(runner);
}

void LoggerHook::after_val_epoch(Runner& runner) {
  LogRecord record = start_record(runner);
  // The counters advance after these events. Elsewhere they hold what is done already.
  const bool is_in_iter = runner.is_emitting(Event::after_train_iter);
  const bool is_in_epoch = is_in_iter || runner.is_emitting(Event::after_train_epoch) || !runner.is_epoch_based();
  if (!is_in_epoch) --record.epoch;
  if (!record.by_epoch && !is_in_iter) --record.iter;
  finish_record(runner, record, runner.metrics());
}

}  // namespace hookline
