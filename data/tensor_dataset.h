#pragma once

#include <hookline/data/pipeline.h>

namespace hookline {

/// Samples that are the rows of tensors in memory.
class HOOKLINE_API TensorDataset : public Dataset {
 public:
  explicit TensorDataset(TensorMap fields, Pipeline pipeline = {});

  int64_t size() const override { return size_; }
  Sample get(int64_t index, Random& random) const override;

 private:
  TensorMap fields_;
  Pipeline pipeline_;
  int64_t size_ = 0;
};

}  // namespace hookline
