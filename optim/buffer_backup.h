#pragma once

#include <hookline/optim/parameter_table.h>

namespace hookline {

/// A copy of the buffers that a model writes to by itself, such as a queue. One NaN there would spoil every later
/// batch.
class BufferBackup {
 public:
  explicit BufferBackup(const ParameterTable& parameters) : parameters_(parameters) {}

  bool empty() const { return copies_.empty(); }
  void remember();
  /// Puts all back if `condition` holds and any has gained a value that is not finite. Otherwise they stay, as they
  /// would in a plain loop that skips an update.
  void restore_if_spoilt(const at::Tensor& condition);

 private:
  const ParameterTable& parameters_;
  TensorMap copies_;
};

/// By its name: a running mean or variance, or the count of their batches.
bool is_norm_statistic(std::string_view buffer);

}  // namespace hookline
