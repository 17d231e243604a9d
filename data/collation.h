#pragma once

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

/// The batch of these rows of a dataset's `plain_rows`.
Batch gather_rows(const TensorMap& fields, std::span<const int64_t> indices, bool is_pinned);

}  // namespace hookline
