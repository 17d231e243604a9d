#pragma once

#include <hookline/data/pipeline.h>

namespace hookline {

/// Samples that are the rows of tensors in memory. To change them on the way, give it a pipeline.
class HOOKLINE_API TensorDataset : public Dataset {
 public:
  explicit TensorDataset(TensorMap fields, Pipeline pipeline = {});

  int64_t size() const override { return size_; }
  Sample get(int64_t index, Random& random) const override;
  const TensorMap* plain_rows() const override;
  /// If there is a whole number for each sample, and no pipeline that might change it.
  void check_labels(int64_t classes) const override;

  /// As they are before the pipeline.
  const TensorMap& fields() const { return fields_; }

 private:
  TensorMap fields_;
  Pipeline pipeline_;
  int64_t size_ = 0;
};

}  // namespace hookline
