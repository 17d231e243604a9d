#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <hookline/parallel/rendezvous.h>
#include <hookline/parallel/world.h>

namespace hookline {

/// Why a job ends. The first that any rank posts is everyone's.
struct Failure {
  /// -1 if no rank is to blame.
  int rank = -1;
  bool is_config_error = false;
  std::string message;
};

/// Watches the next rank through the store, and ends this process if the job has failed and the process stays stuck in
/// a collective, which Gloo cannot interrupt. Not part of the public API.
class Watchdog {
 public:
  Watchdog(StorePtr store, const Membership& membership, const WorldOptions& options);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  /// A rank that serves the store waits here for the others.
  ~Watchdog();

  /// `started` counts this rank's collectives, and is called on another thread. Null stops that.
  void count_collectives_with(std::function<uint64_t()> started);

  /// Posts this rank's failure, unless another rank has failed or died before, and returns the one that counts.
  Failure report(const Failure& own);

 private:
  struct Shared;
  class Talker;

  void supervise(const std::stop_token& stop) const;

  std::shared_ptr<Shared> shared_;
  /// Only this thread uses the store. It never returns if the store's machine freezes, hence the second.
  std::thread talker_;
  std::jthread supervisor_;
};

}  // namespace hookline
