#pragma once

#include <hookline/optim/parameter_table.h>
#include <hookline/runner/hook.h>

namespace hookline {

/// Gives every rank the mean of all ranks' floating-point buffers, after each epoch and before each validation.
class SyncBuffersHook : public Hook {
 public:
  void after_train_epoch(Runner& runner) override { average(runner); }
  void before_val_epoch(Runner& runner) override { average(runner); }

 private:
  static void average(Runner& runner) {
    for (const auto& [name, buffer] : runner.parameters().buffers()) {
      if (runner.world_size() == 1 || !buffer.is_floating_point()) continue;
      // In double, so that buffers which are equal already stay exactly as they are.
      const at::Tensor sum = buffer.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
      runner.world().all_reduce(sum);
      buffer.variable_data().copy_(sum.div_(runner.world_size()));
    }
  }
};

}  // namespace hookline
