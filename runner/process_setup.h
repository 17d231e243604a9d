#pragma once

#include <cstdint>
#include <string>

#include <c10/core/Device.h>

#include <hookline/core/value.h>

namespace hookline {

/// "auto" is the first GPU if there is one. Throws a ConfigError for a device that cannot be used.
c10::Device resolve_device(const std::string& name);

/// Stops the C library from returning freed memory to the system.
void keep_freed_memory();

/// The states of the CPU's generator and the device's, for a checkpoint.
Dict save_random_state(c10::Device device);
void restore_random_state(const Value& saved, c10::Device device);

}  // namespace hookline
