#pragma once

#include <vector>

#include <hookline/core/device_copies.h>
#include <hookline/parallel/groups.h>
#include <hookline/parallel/parameter.h>
#include <hookline/parallel/shared_memory.h>
#include <hookline/parallel/strategy.h>

namespace hookline {

/// Parameters that FSDP gathers with one collective, and whose gradients it reduces with one.
class ShardedUnit {
 public:
  /// Turns the parameters into shards.
  ShardedUnit(const World& world, const std::vector<Parameter*>& parameters, const ParallelOptions& options,
              std::shared_ptr<SharedMemory> shared_memory);

  /// Both do nothing if they have been done since the last `release`.
  void start_gathering();
  void gather();
  /// Frees the full parameters. If they were changed in place, the shards take the change first.
  void release();

  /// Takes the full gradients, and starts to reduce them.
  void start_reducing();
  /// Adds this rank's shard of their mean to the parameters' gradients.
  /// With offloading it only starts the copy to the host, for `take_offloaded_gradients`.
  void finish_reducing();
  void take_offloaded_gradients();
  void abandon_reduction();

 private:
  struct Member {
    Parameter* parameter;
    /// Of each rank's shard, with padding.
    int64_t length;
    /// What `parameter->value` is while gathered, and while not. Autograd keeps views of the first across a release.
    at::Tensor full = {};
    at::Tensor storage_free = {};
    int64_t gathered_version = 0;
    int64_t master_version = 0;
    /// Where its shard starts in the collective that is in flight.
    int64_t gather_offset = 0;
    int64_t reduce_offset = 0;
    bool has_own_gradient = false;
  };

  struct InFlight {
    void wait() const {
      if (work) work->wait();
    }

    /// Null if shared memory has done it already.
    c10::intrusive_ptr<c10d::Work> work;
    at::Tensor input;
    at::Tensor output;
  };

  void add_gradients(const at::Tensor& reduced);

  const World& world_;
  /// May be null.
  std::shared_ptr<SharedMemory> shared_memory_;
  bool offloads_;
  bool compares_all_weights_;
  std::vector<Member> members_;
  bool is_gathered_ = false;
  InFlight gathering_;
  InFlight reducing_;
  std::vector<Member*> reduced_;
  std::optional<Download> offloaded_;
};

}  // namespace hookline
