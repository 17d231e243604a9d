#pragma once

#include <atomic>
#include <mutex>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <hookline/parallel/world.h>

namespace hookline {

/// c10d's process groups behind a World. Not part of the public API.
struct Groups {
  Groups(const c10::intrusive_ptr<c10d::Store>& store, const Membership& membership, const WorldOptions& options);
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;
  ~Groups();

  /// Throws once the job has failed.
  c10d::Backend& backend_for(const at::Tensor& tensor) const;
  /// The collectives that this rank has started.
  uint64_t started() const;

  /// Returns a row for each rank, of a flat tensor that is as long on all of them.
  at::Tensor gather_rows(const at::Tensor& flat) const;

  /// On `side`, for one thread at a time.
  void receive_on_side(const at::Tensor& into, int from) const;

  /// Closes a Gloo group's connections, so that every wait on them throws, here and on the other ranks.
  void disconnect(c10d::Backend& group) const;

  /// Ends the kernels that wait for a rank that will never come, so that the GPU can be read again. From any thread.
  void abort_nccl() const;

  c10::Device device;
  c10::intrusive_ptr<c10d::Backend> gloo;
  /// Null without a GPU.
  c10::intrusive_ptr<c10d::Backend> nccl;
  /// Both of those, as the Reducer wants them.
  c10::intrusive_ptr<c10d::ProcessGroup> both;
  /// For the thread that writes checkpoints while training goes on.
  c10::intrusive_ptr<c10d::Backend> side;
  bool has_failed = false;
  mutable std::atomic<bool> has_aborted_nccl = false;
  /// If set, `backend_for` calls it.
  mutable std::function<void()> before_collective;
  /// Gloo keeps a set of connections for each.
  int interfaces;

 private:
  mutable std::mutex receiving_mutex_;
  mutable c10::intrusive_ptr<c10d::Work> receiving_;
};

}  // namespace hookline
