#pragma once

#include <hookline/core/released_names.h>

/// Marks what the shared library exports. Everything else is hidden.
#define HOOKLINE_API __attribute__((visibility("default")))

namespace at {
class Tensor;
}  // namespace at
