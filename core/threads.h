#pragma once

#include <filesystem>
#include <optional>

#include <hookline/core/api.h>

namespace hookline {

/// The CPUs' worth of time that this process's cgroup and those above it allow, if they set a limit. /proc and /sys are
/// looked for under `root`.
HOOKLINE_API std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// The CPUs that this process can keep busy, by its affinity mask and its quota, if so many ranks run on its machine.
HOOKLINE_API int available_cpus(int local_ranks = 1);

/// Lowers LibTorch's default number of threads to `available_cpus`. A number from OMP_NUM_THREADS, MKL_NUM_THREADS or
/// `at::set_num_threads` stays.
HOOKLINE_API void limit_default_threads(int local_ranks = 1);

}  // namespace hookline
