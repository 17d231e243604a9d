#pragma once

#include <hookline/core/registries.h>

namespace hookline {

/// The optimizers and the groupings.
void add_elementwise_optimizers(Registry<Optimizer>& registry);
void add_optimizers(Registries& registries);
/// The policies of both kinds, and the entries of `param_scheduler`.
void add_schedules(Registries& registries);
void add_param_schedulers(Registry<ParamScheduler>& registry);

}  // namespace hookline
