#pragma once

#include <optional>
#include <span>

#include <hookline/core/batch.h>

namespace hookline {

/// Stacks so many samples, one at a time.
class Stacker {
 public:
  Stacker(int64_t samples, bool is_pinned) : samples_(samples), is_pinned_(is_pinned) {}

  /// Throws if the sample differs from the first in its fields, shapes or types.
  void add(const Sample& sample);
  Batch take();

 private:
  int64_t samples_;
  bool is_pinned_;
  int64_t added_ = 0;
  Batch batch_;
  /// Empty until a sample has one.
  std::vector<std::any> payloads_;
};

/// A dataset that reads a batch faster than its samples one by one, as with `__getitems__` in PyTorch.
class BatchReader {
 public:
  virtual ~BatchReader() = default;
  /// What stacking these samples would give, or nothing if they must be read one by one.
  virtual std::optional<Batch> get_batch(std::span<const int64_t> indices, bool is_pinned) const = 0;
};

/// The batch of these rows of a dataset's `plain_rows`.
Batch gather_rows(const TensorMap& fields, std::span<const int64_t> indices, bool is_pinned);

}  // namespace hookline
