#pragma once

#include <hookline/hooks/periodic_hook.h>

namespace hookline {

/// Replaces BatchNorm's running statistics with their plain mean over the first samples of the epoch, on all ranks.
class HOOKLINE_API PreciseBnHook : public PeriodicHook {
 public:
  explicit PreciseBnHook(const Config& config = {});

 protected:
  void after_step(Runner& runner, int64_t done, bool is_last) override;

 private:
  int64_t samples_;
  int64_t interval_;
};

}  // namespace hookline
