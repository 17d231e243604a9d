#pragma once

#include <vector>

#include <hookline/optim/buffer_backup.h>

namespace hookline {

/// A copy of a model's running means and variances, to undo what a bad batch did to them and to its other buffers.
class NormStatistics {
 public:
  explicit NormStatistics(const ParameterTable& parameters);

  bool empty() const { return live_.empty(); }
  bool has_other_buffers() const { return !others_.empty(); }
  void remember();
  void restore();
  /// By a bool on the statistics' device, which the host of a GPU does not wait for.
  void restore_if(const at::Tensor& condition);
  /// The largest magnitude among them, in fp32 at least, or undefined. A variance can overflow while the loss stays
  /// finite.
  at::Tensor largest();

 private:
  /// One tensor, and a view of it for each statistic. One operator then handles them all.
  struct Flat {
    explicit Flat(const std::vector<at::Tensor>& like);
    at::Tensor all;
    std::vector<at::Tensor> views;
  };

  struct OfOneType {
    std::vector<at::Tensor> live;
    Flat remembered;
    Flat current;
  };

  /// Takes the model's tensors anew if it has replaced any.
  void follow_model();

  const ParameterTable& parameters_;
  BufferBackup others_{parameters_};
  int64_t reassignments_ = -1;
  std::vector<at::Tensor> live_;
  /// Made on first use, since the precision may change the statistics' type until then.
  std::vector<OfOneType> by_type_;
};

}  // namespace hookline
