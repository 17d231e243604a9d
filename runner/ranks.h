#pragma once

// What the ranks of a job agree on, besides the model.

#include <hookline/runner/random_state.h>

namespace hookline {

void require_same_options(const World& world, const RunnerOptions& options, c10::Device device);

/// Returns rank 0's seed. As upstream, every rank then draws what rank 0 draws, unless each is to have its own seed.
uint64_t share_random_state(const World& world, const RandomState& random, uint64_t seed, bool diff_seed);

/// Repeats every rank's requests for a stop or a checkpoint on this rank. All take the lowest rank's reason.
void share_requests(Runner& runner, std::optional<std::string>& stop_reason,
                    const std::vector<CheckpointRequest>& checkpoints);

}  // namespace hookline
