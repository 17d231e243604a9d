#pragma once

#include <cstdint>
#include <vector>

#include <hookline/core/dataset.h>

namespace hookline {

using Indices = std::vector<int64_t>;

/// Chooses the samples of an epoch, for all ranks together. The loader pads the order, and the ranks take turns in it.
class HOOKLINE_API Sampler {
 public:
  virtual ~Sampler() = default;

  /// The samples in every epoch.
  virtual int64_t size(const Dataset& dataset) const { return dataset.size(); }
  /// Draw all randomness from the seed and the epoch: every rank must get the same order, and so must a resumed run.
  /// An index that comes again is augmented anew.
  virtual Indices indices(const Dataset& dataset, uint64_t seed, int64_t epoch) const = 0;
};

/// Groups one rank's samples into batches, by their length or their aspect ratio for instance.
class HOOKLINE_API BatchSampler {
 public:
  virtual ~BatchSampler() = default;

  /// The batches that so many samples make. It may depend on nothing else, since the ranks must have equally many.
  virtual int64_t size(int64_t samples, int64_t batch_size, bool drop_last) const {
    return samples / batch_size + (!drop_last && samples % batch_size > 0 ? 1 : 0);
  }
  /// That many batches, none of them empty. It may leave samples out, and may use none twice.
  virtual std::vector<Indices> batches(const Dataset& dataset, const Indices& indices, int64_t batch_size,
                                       bool drop_last) const = 0;
};

}  // namespace hookline
