#pragma once

#include <memory>

#include <c10/core/ScalarType.h>

#include <hookline/core/api.h>

namespace hookline {

/// Whether this CPU has instructions that multiply matrices in float16 or bfloat16.
HOOKLINE_API bool cpu_has_hardware_for(c10::ScalarType dtype);

/// While the result lives, CPU matrix products, convolutions and attention in half precision upcast their inputs,
/// compute in fp32 and round the result, forward and backward, in every model of the process. That is the arithmetic
/// of half-precision hardware, which also accumulates in fp32, at close to the speed of fp32.
HOOKLINE_API std::shared_ptr<void> emulate_half_on_cpu();

}  // namespace hookline
