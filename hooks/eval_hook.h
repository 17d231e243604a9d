#pragma once

#include <memory>
#include <vector>

#include <hookline/hooks/periodic_hook.h>

namespace hookline {

/// Evaluates every `interval` epochs or iterations, counted from `start` if there is one, and with `initial` also
/// before the first iteration, and with `at_end` after the last.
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
  int64_t interval_;
  int64_t start_;
  bool is_initial_;
  bool is_final_;
  /// An evaluation has failed, or the run had before it. A resume makes up for it.
  bool is_due_ = false;
};

}  // namespace hookline
