#pragma once

#include <hookline/runner/hook.h>

namespace hookline {

/// Writes epoch_N_export.pt, with the trained weights and the config and nothing else, when the run ends.
class HOOKLINE_API ExportHook : public Hook {
 public:
  explicit ExportHook(const Config& config = {});

  void after_train_epoch(Runner& runner) override;
  void after_run(Runner& runner) override;

 private:
  void write(Runner& runner, int64_t epochs) const;

  bool keeps_neck_and_head_;
  bool writes_each_epoch_;
};

}  // namespace hookline
