#pragma once

#include <array>
#include <filesystem>
#include <vector>

#include <opencv2/core.hpp>

namespace hookline {

/// What MMSegmentation makes of the pixels that are left out.
inline constexpr int kIgnoredLabel = 255;

/// Turns the values in masks' files into labels.
class MaskReader {
 public:
  /// `label_map` has the new label of each class, if some are left out. `ignored` stays as it is.
  MaskReader(bool reduces_zero_label, const std::vector<int>& label_map, int ignored);

  /// Makes any label from this on an error, but for the ignored ones.
  void limit_classes(int64_t classes) { classes_ = std::min(classes_, classes); }
  int64_t classes() const { return classes_; }

  /// In bytes. An Error names the file.
  cv::Mat read(const std::filesystem::path& file, int64_t max_pixels) const;

 private:
  [[noreturn]] void refuse_value(double value, cv::Point place) const;

  std::array<uint8_t, 256> labels_{};
  bool reduces_zero_label_;
  int ignored_;
  int64_t classes_ = 256;
};

}  // namespace hookline
