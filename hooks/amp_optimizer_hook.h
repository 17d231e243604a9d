#pragma once

#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/loss_scaler.h>
#include <hookline/optim/precision.h>

namespace hookline {

/// OptimizerHook with `mixed_precision` on. docs/precision.md has the options.
class HOOKLINE_API AMPFP16OptimizerHook : public OptimizerHook {
 public:
  explicit AMPFP16OptimizerHook(const Config& config = {})
      : OptimizerHook(config.with_default("mixed_precision", true)) {
    config.require(has_mixed_precision(), "mixed_precision", "is always on in this hook; set type to OptimizerHook");
  }
};

}  // namespace hookline
