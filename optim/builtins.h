#pragma once

#include <hookline/core/registries.h>

namespace hookline {

/// The optimizers and the groupings.
void add_optimizers(Registries& registries);
void add_schedules(Registry<Schedule>& registry);

}  // namespace hookline
