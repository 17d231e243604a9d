#pragma once

#include <string>
#include <vector>

#include <hookline/core/api.h>

namespace hookline {

/// Runs this program again as so many ranks on this machine, with torchrun's environment variables, and returns the
/// job's exit status. It forwards SIGTERM, SIGINT and SIGUSR1, and no rank outlives it. Call it from the main thread,
/// before any other thread has started.
HOOKLINE_API int launch_ranks(int count, const std::vector<std::string>& arguments);

/// Whether `launch_ranks` started this process.
HOOKLINE_API bool is_launched_rank();

}  // namespace hookline
