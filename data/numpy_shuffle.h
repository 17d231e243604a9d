#pragma once

#include <hookline/data/sampler.h>

namespace hookline {

/// What `numpy.random.default_rng(seed).shuffle` does to a list, so that folds are upstream's.
void shuffle_as_numpy(Indices& indices, uint32_t seed);

}  // namespace hookline
