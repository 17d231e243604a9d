#include <hookline/core/threads.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>
#include <sched.h>
#include <unistd.h>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <omp.h>

#include <hookline/core/environment.h>
#include <hookline/core/text.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) { return contains("," + controllers + ",", ",cpu,"); }

/// No limit is "max" in version 2, and -1 in version 1.
std::optional<double> quota_of_cgroup(const fs::path& folder, bool is_v2) {
  double quota = 0;
  double period = 0;
  if (is_v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

/// The lines are "id:controllers:path", and version 2 names no controllers.
fs::path own_cgroup(const fs::path& root, bool is_v2) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

/// 0 if there is no such process.
int cpus_in_mask(pid_t process) {
  std::vector<cpu_set_t> mask(8);  // One holds 1,024 CPUs, and the kernel may be built for 8,192.
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  return sched_getaffinity(process, bytes, mask.data()) == 0 ? CPU_COUNT_S(bytes, mask.data()) : 0;
}

/// LibTorch does not tell whether `at::set_num_threads` was called, but gives that number to each new thread. Without
/// one it asks MKL, which repeats OpenMP's number for the thread.
bool has_chosen_threads() {
  const auto ask = [] {
    omp_set_num_threads(1);
    return at::get_num_threads();
  };
  return std::async(std::launch::async, ask).get() != (at::hasMKL() ? 1 : at::intraop_default_num_threads());
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const bool is_v2 = contains(line, " - cgroup2 ");
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 5 || !(is_v2 || (contains(line, " - cgroup ") && lists_cpu(fields.back())))) continue;
    // A container's mount may start below the top of the hierarchy.
    const fs::path mounted = root / fs::path(fields[4]).relative_path();
    fs::path below = own_cgroup(root, is_v2).lexically_relative(fields[3]);
    if (below.string().starts_with("..")) below.clear();
    for (;; below = below.parent_path()) {
      if (const auto quota = quota_of_cgroup(mounted / below, is_v2)) least = std::min(*quota, least.value_or(*quota));
      if (below.empty()) break;
    }
  }
  return least;
}

int available_cpus(int local_ranks) {
  // Ranks divide their launcher's CPUs. It may have bound each to its own part already, as Slurm and MPI do.
  const int own = cpus_in_mask(0);
  const double cpus = std::max(own, cpus_in_mask(getppid()));
  // Rounded down: at each barrier, all threads wait for one that is throttled.
  const auto each = static_cast<int>(std::min(cpus, cpu_quota().value_or(cpus)) / local_ranks);
  return std::max(1, std::min(own, each));
}

void limit_default_threads(int local_ranks) {
  static std::atomic<int> limited_to = 0;
  if (!first_variable({"OMP_NUM_THREADS", "MKL_NUM_THREADS"}).empty()) return;
  const int cpus = available_cpus(local_ranks);
  const int threads = at::get_num_threads();
  if (cpus < threads && (threads == limited_to || !has_chosen_threads())) at::set_num_threads(limited_to = cpus);
}

}  // namespace hookline
