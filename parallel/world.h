#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <hookline/parallel/membership.h>

namespace at {
class Tensor;
}  // namespace at

namespace hookline {

struct Groups;
class Watchdog;

enum class Reduction : uint8_t { sum, max, min };

struct WorldOptions {
  /// As in RunnerOptions.
  std::string device = "auto";
  /// For tensors on a GPU. Gloo carries the rest.
  bool uses_nccl = true;
  /// How long ranks wait for one that is alive, to join or to reach a collective.
  std::chrono::duration<double> timeout = std::chrono::minutes(30);
  /// After this long without a sign of life, a rank counts as dead.
  std::chrono::duration<double> heartbeat_timeout = std::chrono::seconds(20);
};

/// The processes of a job. Every rank must make the same collective calls in the same order, from one thread.
class HOOKLINE_API World {
 public:
  /// A lone process, whose collectives cost nothing.
  World();
  /// Waits until every rank has joined. From then on, a rank's failure ends every process within seconds.
  explicit World(const Membership& membership, const WorldOptions& options = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  int rank() const { return membership_.rank; }
  int size() const { return membership_.size; }
  int local_rank() const { return membership_.local_rank; }
  /// False for a lone process, and true for a job of one rank.
  bool is_launched() const { return groups_ != nullptr; }
  /// "Gloo", "NCCL", or "" for a lone process.
  std::string backend() const;

  /// In place.
  void all_reduce(const at::Tensor& tensor, Reduction reduction = Reduction::sum) const;
  /// Copies rank 0's tensors into the other ranks'. Autograd does not see the change.
  void broadcast(const std::vector<at::Tensor>& tensors) const;
  /// Rank 0's text.
  std::string broadcast(const std::string& text) const;

  // Each of these gives every rank's argument, in the order of the ranks. Text and numbers go by Gloo, and wait for no
  // GPU.

  /// The tensors may differ in shape, but not in type or in their number of dimensions.
  std::vector<at::Tensor> all_gather(const at::Tensor& tensor) const;
  std::vector<std::string> all_gather(const std::string& text) const;
  /// As many numbers from each rank.
  std::vector<std::vector<double>> all_gather(const std::vector<double>& numbers) const;

  /// How many collectives this rank has started, those of DDP and FSDP included.
  uint64_t collectives_started() const;

  /// Whether it holds on any rank.
  bool any(bool condition) const;
  void barrier() const { any(false); }

  /// Tells the other ranks of an error that ends this one's run, and returns the job's first cause, which names its
  /// rank. That is another rank's if this error only followed from it.
  std::exception_ptr report_failure(const std::exception_ptr& error);

  /// After a failure, when only the checkpoint writer's channel is left: keeps this process from being ended while it
  /// saves, and returns every rank's numbers. Returns none if some rank is dead or does not get here soon.
  std::vector<std::vector<double>> meet_after_failure(const std::vector<double>& numbers) const;
  /// Whether collectives on the GPU have been cut short after a failure.
  bool has_aborted_nccl() const;
  /// If they do not meet: the rank that is known to be alive, or most likely is.
  int surviving_rank() const { return surviving_rank_; }

  /// For the strategies and the checkpoint writer.
  const Groups& groups() const { return *groups_; }

 private:
  Membership membership_;
  std::unique_ptr<Watchdog> watchdog_;
  std::unique_ptr<Groups> groups_;
  std::exception_ptr failure_;
  bool has_lost_a_rank_ = false;
  int surviving_rank_ = 0;
};

}  // namespace hookline
