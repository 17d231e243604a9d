#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// Stops the run when a metric of validation has stopped improving, has passed a threshold, or is not finite.
class HOOKLINE_API EarlyStoppingHook : public Hook {
 public:
  explicit EarlyStoppingHook(const Config& config);

  Priority default_priority() const override { return Priority::LOWEST; }
  void serialize(State& state) override;
  void after_load_checkpoint(Runner& runner) override;
  void before_run(Runner& runner) override;
  void after_val_epoch(Runner& runner) override;

 private:
  /// Why the run should stop after the validations so far, if it should.
  std::optional<std::string> reason_to_stop() const;

  Location place_;
  std::string metric_;
  /// 1 if greater is better, and -1 if less is.
  double sign_;
  double least_gain_;
  int64_t patience_;
  std::optional<double> threshold_;
  bool checks_finite_;
  bool is_strict_;

  std::optional<double> best_;
  std::optional<double> last_;
  int64_t stale_ = 0;
  /// The metric and its sign that those belong to. Empty if a checkpoint did not say.
  std::string tracked_;
  double tracked_sign_;
};

}  // namespace hookline
