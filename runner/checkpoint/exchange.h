#pragma once

#include <hookline/runner/checkpoint/snapshot.h>

namespace hookline {

/// Brings the data of a meta tensor from the other ranks.
using Fetch = std::function<at::Tensor(const at::Tensor&)>;

/// On rank 0, calls `write` with the whole checkpoint, which has gained what differs on other ranks. Those serve its
/// fetches meanwhile, so no rank holds more than one gathered tensor. It uses a channel that training does not.
/// Not part of the public API.
void exchange_snapshots(const Snapshot& snapshot, const World& world,
                        const std::function<void(const Dict&, const Fetch&)>& write);

}  // namespace hookline
