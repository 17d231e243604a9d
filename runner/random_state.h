#pragma once

#include <c10/core/Device.h>

#include <hookline/core/value.h>

namespace hookline {

/// The states of the CPU's generator and the device's, for a checkpoint.
Dict save_random_state(c10::Device device);
void restore_random_state(const Value& saved, c10::Device device);

}  // namespace hookline
