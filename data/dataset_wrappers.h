#pragma once

namespace hookline {

/// Under `separate_eval`, a ConcatDataset tells in this field which of its datasets a sample is from.
inline constexpr const char* kDatasetIndexField = "dataset_index";

}  // namespace hookline
