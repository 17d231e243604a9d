#pragma once

#include <vector>

#include <hookline/core/batch.h>

namespace hookline {

/// Makes a batch of samples, which may differ in size. Several threads call it at once.
class HOOKLINE_API CollateFn {
 public:
  virtual ~CollateFn() = default;

  /// The loader sets the batch's `num_samples`, unless this does.
  virtual Batch collate(std::vector<Sample> samples) const = 0;
};

/// What a loader does without one: it stacks each field. Payloads become a `std::vector<std::any>`.
HOOKLINE_API Batch default_collate(const std::vector<Sample>& samples);

}  // namespace hookline
