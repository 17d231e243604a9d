#pragma once

#include <chrono>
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
  /// The rank is dead or stuck, and has not reported this itself.
  bool is_lost = true;
};

/// After a failure, how long the ranks wait for one that is still busy, so that they can save together.
inline constexpr std::chrono::seconds kTimeToMeet{30};

/// Watches the next rank through the store. Once the job has failed, it interrupts Gloo's collectives, and ends this
/// process if it stays stuck all the same. Not part of the public API.
class Watchdog {
 public:
  Watchdog(StorePtr store, const Membership& membership, const WorldOptions& options);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  /// A rank that serves the store waits here for the others.
  ~Watchdog();

  /// The groups whose collectives it counts and interrupts, from another thread. Null stops that.
  void watch(const Groups* groups);
  /// Leaves the process as long as the job's time-out to end by itself.
  void wait_for_save();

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
