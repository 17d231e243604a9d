#pragma once

#include <hookline/core/batch.h>
#include <hookline/core/config.h>

namespace hookline {

/// A model's `data_preprocessor`. It normalises a whole batch on the device, so that only bytes travel there.
class Preprocessor {
 public:
  explicit Preprocessor(const Config& config);

  at::Tensor operator()(const at::Tensor& images) const;

 private:
  std::vector<float> mean_;
  std::vector<float> std_;
  bool to_rgb_;
  int64_t size_multiple_;
  double pad_value_;
};

}  // namespace hookline
