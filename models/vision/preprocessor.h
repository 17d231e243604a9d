#pragma once

#include <array>
#include <vector>

#include <hookline/core/batch.h>
#include <hookline/core/config.h>

namespace hookline {

/// How large a batch's images are made, by padding below and to the right.
struct BatchPadding {
  /// Of a tensor whose last two axes are the height and the width.
  at::Tensor apply(const at::Tensor& maps, double value) const;

  std::array<int64_t, 2> least{};
  int64_t divisor = 1;
};

/// Writes the value over what the collation has added to some of the batch's images, or to their masks.
void fill_collated_padding(const at::Tensor& maps, const Batch& batch, double value);

/// A model's `data_preprocessor`. It normalises a whole batch on the device, so that only bytes travel there.
class Preprocessor {
 public:
  /// It reads the options that a classifier's and a segmentor's share, under the names that they have there.
  Preprocessor(const Config& config, const char* swap_key, const char* pad_key);

  at::Tensor operator()(const Batch& batch, const BatchPadding& padding) const;

 private:
  std::vector<float> mean_;
  std::vector<float> std_;
  bool to_rgb_;
  double pad_value_;
};

}  // namespace hookline
