#pragma once

#include <c10/core/Device.h>

#include <hookline/core/value.h>

namespace hookline {

/// Stops the C library from returning freed memory to the system.
void keep_freed_memory();
/// Returns what is free now all the same.
void release_freed_memory();

/// The states of the CPU's generator and the device's, for a checkpoint.
Dict save_random_state(c10::Device device);
void restore_random_state(const Value& saved, c10::Device device);

}  // namespace hookline
