#include <hookline/hooks/loggers/logger_hook.h>

#include <hookline/optim/group_value.h>
#include <hookline/optim/optimizer.h>

namespace hookline {

Scalars LogRecord::tagged() const {
  Scalars tags;
  for (const Scalars* numbers : {&health, &values}) {
    for (const auto& [name, value] : *numbers)
      tags.set(name == "momentum" ? name : concat(mode == Mode::train ? "train/" : "val/", name), value);
  }
  for (const auto& [name, rate] : lr) {
    if (mode == Mode::train) tags.set(name.empty() ? "learning_rate" : "learning_rate/" + name, rate);
  }
  return tags;
}

LoggerHook::LoggerHook(const Config& config)
    : interval_(config.get<int64_t>("interval", 10)),
      by_epoch_(config.get_optional<bool>("by_epoch")),
      ignores_last_(config.get("ignore_last", true)),
      logs_largest_lr_(config.get("largest_lr", false)),
      follows_mmengine_(config.choice("dialect", {"mmcv", "mmengine"}) == "mmengine") {
  if (config.get("reset_flag", false))
    config.locate("reset_flag").warn("has no effect; each logger has its own averages");
  config.require(interval_ >= 1, "interval", "must be at least 1");
}

void LoggerHook::on_register(Runner& runner) { window_ = runner.log_buffer().open_window(); }

void LoggerHook::before_train_epoch(Runner& /*runner*/) {
  if (by_epoch_.value_or(true)) window_->take();
}

LogRecord LoggerHook::start_record(const Runner& runner) const {
  const bool by_epoch = counts_by_epoch(runner);
  return {
      .mode = runner.mode(),
      .epoch = runner.epoch() + 1,
      .iter = (by_epoch ? runner.inner_iter() : runner.iter()) + 1,
      .iters = by_epoch ? runner.epoch_length() : runner.max_iters(),
      .by_epoch = by_epoch,
      .step = runner.iter() +
              (runner.is_emitting(Event::before_train_iter) || runner.is_emitting(Event::after_train_iter) ? 1 : 0)};
}

void LoggerHook::after_optimizer_step(Runner& runner) {
  runner.defer([this, &runner] {
    if (runner.last_update().skipped()) {
      ++skipped_updates_;
    } else {
      grad_norm_ = runner.last_update().grad_norm;
    }
  });
}

Scalars LoggerHook::take_health(Runner& runner, const Scalars& averages) {
  Scalars health{{"skipped_updates", static_cast<double>(std::exchange(skipped_updates_, 0))}};
  if (const std::optional<double> norm = std::exchange(grad_norm_, std::nullopt)) health.set("grad_norm", *norm);
  const auto samples = static_cast<double>(std::exchange(samples_, 0) * runner.world_size());
  const auto iters = static_cast<double>(std::exchange(iters_, 0));
  if (const double* seconds = averages.find("time")) health.set("throughput", samples / iters / *seconds);
  if (runner.optimizers().size() == 1 && !runner.optimizer().groups().empty()) {
    const Dict& options = runner.optimizer().groups().front().options;
    if (has_group_value(options, "momentum")) health.set("momentum", group_value(options, "momentum"));
  }
  return health;
}

void LoggerHook::finish_record(Runner& runner, LogRecord record, Scalars values) {
  for (const std::string& name : runner.optimizers().keys()) {
    const std::vector<double> rates = runner.current_lr(name);
    if (!rates.empty()) record.lr.set(name, logs_largest_lr_ ? std::ranges::max(rates) : rates.front());
  }
  if (record.mode == Mode::train) record.health = take_health(runner, values);
  record.values = std::move(values);
  if (runner.rank() == 0) log(runner, record);
}

bool LoggerHook::is_due(const Runner& runner, const LogRecord& record) const {
  if (!follows_mmengine_) {
    const bool is_last = record.iter == record.iters || (runner.is_epoch_based() && end_of_epoch(runner));
    return record.iter % interval_ == 0 || (is_last && !ignores_last_);
  }
  // There the loop decides what is counted, and `by_epoch` only what is shown. An epoch always gets a line.
  const int64_t count = (runner.is_epoch_based() ? runner.inner_iter() : runner.iter()) + 1;
  return count % interval_ == 0 || (count == runner.epoch_length() && (!ignores_last_ || count <= interval_));
}

void LoggerHook::before_train_iter(Runner& runner) {
  samples_ += count_samples(runner.batch());
  ++iters_;
  LogRecord record = start_record(runner);
  if (is_due(runner, record)) due_ = std::move(record);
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
