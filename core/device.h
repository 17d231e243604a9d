#pragma once

#include <string>

#include <c10/core/Device.h>

namespace hookline {

/// "auto" is a GPU if there is one. The ranks of one machine take its GPUs in turn, unless the name has an index.
/// Throws a ConfigError for a device that cannot be used.
c10::Device resolve_device(const std::string& name, int local_rank = 0);

}  // namespace hookline
