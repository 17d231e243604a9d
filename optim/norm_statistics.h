#pragma once

#include <vector>

#include <hookline/optim/parameter_table.h>

namespace hookline {

/// A copy of a model's running means and variances, to undo what a bad batch did to them.
class NormStatistics {
 public:
  explicit NormStatistics(const ParameterTable& parameters);

  bool empty() const { return live_.empty(); }
  void remember();
  void restore();
  /// A variance can overflow while the loss stays finite.
  bool are_finite() const;

 private:
  std::vector<at::Tensor> live_;
  std::vector<at::Tensor> remembered_;
  /// The counters of batches are apart, as one call copies tensors of one type fastest.
  std::vector<at::Tensor> live_counters_;
  std::vector<at::Tensor> remembered_counters_;
};

}  // namespace hookline
