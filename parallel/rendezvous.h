#pragma once

#include <chrono>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <hookline/parallel/membership.h>
#include <hookline/parallel/network.h>

namespace hookline {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

/// Serves a store on a socket, which it takes over.
StorePtr serve_store(const Listener& listener);

/// Waits for every rank, and returns a part of the job's store that no earlier start of the job has used.
StorePtr rendezvous(const Membership& membership, std::chrono::duration<double> timeout);

}  // namespace hookline
