#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// One line of a log.
struct HOOKLINE_API LogRecord {
  /// All its numbers under the names that dashboards know from mmcv: "train/loss", "val/accuracy", "learning_rate".
  Scalars tagged() const;

  Mode mode = Mode::train;
  /// Counted from 1.
  int64_t epoch = 0;
  /// In training: of the epoch's `iters` if `by_epoch`, or else of the run's. In validation: the number of batches,
  /// or the run's iterations if not `by_epoch`.
  int64_t iter = 0;
  int64_t iters = 0;
  bool by_epoch = true;
  /// For each optimizer, by name.
  Scalars lr;
  /// Averages since the last record, or the metrics of a validation.
  Scalars values;
  /// The run's iterations that are done, this one included.
  int64_t step = 0;
  /// In training: "grad_norm", "skipped_updates" since the last record, "throughput" in samples a second, "momentum".
  Scalars health;
};

/// A base for loggers: it calls `log` every `interval` iterations and after each validation. It does so on
/// rank 0 only, with the averages of all ranks.
class HOOKLINE_API LoggerHook : public Hook {
 public:
  explicit LoggerHook(const Config& config = {});

  Priority default_priority() const override { return Priority::VERY_LOW; }
  void on_register(Runner& runner) override;
  void before_train_epoch(Runner& runner) override;
  void before_train_iter(Runner& runner) override;
  void after_optimizer_step(Runner& runner) override;
  void after_train_iter(Runner& runner) override;
  void before_val_epoch(Runner& runner) override;
  void after_val_epoch(Runner& runner) override;

 protected:
  virtual void log(Runner& runner, const LogRecord& record) = 0;
  /// Whether a record's `iter` starts again in each epoch.
  bool counts_by_epoch(const Runner& runner) const { return by_epoch_.value_or(runner.is_epoch_based()); }

 private:
  LogRecord start_record(const Runner& runner) const;
  void finish_record(Runner& runner, LogRecord record, Scalars values);
  Scalars take_health(Runner& runner, const Scalars& averages);
  bool is_due(const Runner& runner, const LogRecord& record) const;
  void log_if_due(Runner& runner);

  int64_t interval_;
  std::optional<bool> by_epoch_;
  bool ignores_last_;
  bool logs_largest_lr_;
  bool follows_mmengine_;
  std::shared_ptr<LogBuffer::Window> window_;
  std::optional<LogRecord> due_;
  std::optional<double> grad_norm_;
  /// Since the last record.
  int64_t skipped_updates_ = 0;
  int64_t samples_ = 0;
  int64_t iters_ = 0;
};

}  // namespace hookline
