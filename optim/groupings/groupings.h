#pragma once

#include <hookline/core/registries.h>

namespace hookline {

// Each of these registers one grouping.
void add_paramwise_grouping(Registry<Grouping>& registry);
void add_regex_grouping(Registry<Grouping>& registry);
void add_no_decay_grouping(Registry<Grouping>& registry);
void add_block_decay_grouping(Registry<Grouping>& registry);

}  // namespace hookline
