#pragma once

#include <cstdint>

#include <hookline/core/batch.h>

namespace hookline {

/// One pass over the data, from its start or from where a resumed run left it.
struct Pass {
  uint64_t seed = 0;
  int64_t epoch = 0;
  int64_t first_batch = 0;
  /// Batches are bound for a GPU, so page-locked memory would let their copies overlap its work.
  bool pin_memory = false;
  /// False in validation: the loader may leave out what `padding` would count, unless a batch has nothing else.
  bool wants_padding = true;
};

/// A source of batches.
class HOOKLINE_API Loader {
 public:
  virtual ~Loader() = default;

  /// The runner calls it before any pass. From then on this loader gives only this rank's samples, in as many
  /// batches on every rank. A loader that does not override it must see to that itself.
  virtual void split(int /*rank*/, int /*ranks*/) {}
  /// How many samples at the end of the last batch are only there to give every rank as many.
  virtual int64_t padding() const { return 0; }

  /// The number of batches in a whole pass.
  virtual int64_t size() const = 0;
  /// Abandons any pass in progress.
  virtual void start(const Pass& pass) = 0;
  virtual Batch next() = 0;
  /// Ends the loader's threads, if it has any.
  virtual void stop() noexcept {}
};

}  // namespace hookline
