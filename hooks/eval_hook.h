#pragma once

#include <map>
#include <memory>
#include <vector>

#include <hookline/hooks/periodic_hook.h>

namespace hookline {

/// Evaluates every `interval` epochs or iterations, counted from `start` if there is one, and with `initial` also
/// before the first iteration, and with `at_end` after the last. `val_begin` only leaves out the earlier ones.
/// `dynamic_intervals` are pairs of a count, and the interval from that count on.
class HOOKLINE_API EvalHook : public PeriodicHook {
 public:
  EvalHook(std::shared_ptr<Loader> loader, std::vector<std::shared_ptr<Metric>> metrics, const Config& config = {});

  Priority default_priority() const override { return Priority::LOW; }
  void serialize(State& state) override;
  void after_load_checkpoint(Runner& runner) override;
  void before_epoch(Runner& runner) override;

 protected:
  void after_step(Runner& runner, int64_t done, bool is_last) override;

 private:
  void evaluate(Runner& runner);

  std::shared_ptr<Loader> loader_;
  std::vector<std::shared_ptr<Metric>> metrics_;
  /// By the count from which each holds.
  std::map<int64_t, int64_t> intervals_;
  std::optional<int64_t> start_;
  int64_t begin_;
  bool is_initial_;
  bool is_final_;
  /// An evaluation has failed, or the run had before it. A resume makes up for it.
  bool is_due_ = false;
};

}  // namespace hookline
