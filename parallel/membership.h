#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <hookline/core/api.h>

namespace hookline {

inline constexpr int kMaxRanks = 1 << 20;

/// Whose environment variables say where a process stands. `automatic` is `pytorch` under torchrun or `--nproc`, and
/// `none` elsewhere.
enum class Launcher : uint8_t { automatic, none, pytorch, slurm, mpi };

/// A process's place in a job, and where the job meets.
struct HOOKLINE_API Membership {
  /// Nothing for a lone process. Throws a ConfigError if a variable is missing or wrong. `port` serves if the
  /// environment names none.
  static std::optional<Membership> from_environment(Launcher launcher, int port = kDefaultPort);

  static constexpr int kDefaultPort = 29500;

  int rank = 0;
  int size = 1;
  /// Among the ranks of this machine.
  int local_rank = 0;
  int local_size = 1;
  std::string host = "127.0.0.1";
  int port = kDefaultPort;
  /// If not, rank 0 serves the store.
  bool launcher_serves_store = false;
};

}  // namespace hookline
