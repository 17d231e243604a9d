#pragma once

#include <cstdint>

#include <hookline/core/batch.h>
#include <hookline/core/random.h>

namespace hookline {

/// Examples by index. Several threads call `get` at once.
class HOOKLINE_API Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;

  /// Draw all randomness from `random`, which depends only on the seed, the epoch and the index. That is what makes
  /// a run repeatable with any number of workers, and a resume exact.
  virtual Sample get(int64_t index, Random& random) const = 0;
};

/// One step of a dataset's `pipeline`. Several threads call `apply` at once.
class HOOKLINE_API Transform {
 public:
  virtual ~Transform() = default;

  /// Replace the sample's tensors instead of writing into them: they may be the dataset's own memory.
  virtual void apply(Sample& sample, Random& random) const = 0;
};

}  // namespace hookline
