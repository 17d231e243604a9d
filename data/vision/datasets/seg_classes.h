#pragma once

#include <string_view>
#include <vector>

namespace hookline {

/// A dataset of images and masks whose classes are known.
struct KnownSegDataset {
  const char* type;
  const char* img_suffix;
  const char* seg_map_suffix;
  bool reduces_zero_label;
  /// Separated by '|'.
  std::string_view classes;
  /// Six hexadecimal digits for each class.
  std::string_view colours;
};

const std::vector<KnownSegDataset>& known_seg_datasets();

}  // namespace hookline
