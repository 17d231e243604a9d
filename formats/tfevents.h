#pragma once

#include <cstdint>
#include <string>

#include <hookline/core/ordered_map.h>

namespace hookline {

// The records of a TensorBoard event file. It starts with the first of these, and is only ever appended to.

std::string tfevents_header();
/// Tells TensorBoard to drop what earlier files of the folder hold from this step on.
std::string tfevents_restart(int64_t step);
std::string tfevents_scalars(int64_t step, const Scalars& values);

}  // namespace hookline
