#pragma once

namespace hookline {

/// Stops the C library from returning freed memory to the system.
void keep_freed_memory();
/// Returns what is free now all the same.
void release_freed_memory();

}  // namespace hookline
