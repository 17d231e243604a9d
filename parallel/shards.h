#pragma once

#include <algorithm>
#include <string>

#include <ATen/core/Tensor.h>

namespace hookline {

/// A tensor is cut in row-major order into pieces of this length, of which the last ones are shorter or empty.
inline int64_t shard_length(int64_t elements, int ranks) { return (elements + ranks - 1) / ranks; }

inline at::Tensor shard_of(const at::Tensor& full, int rank, int ranks) {
  const int64_t length = shard_length(full.numel(), ranks);
  return full.reshape({-1}).slice(0, rank * length, (rank + 1) * length);
}

/// A meta tensor of the full shape, which carries this rank's shard through a checkpoint's tree of values.
at::Tensor meta_tensor_for(const at::Tensor& shard, c10::IntArrayRef full_shape);
/// Undefined for any other tensor.
at::Tensor shard_behind(const at::Tensor& meta_tensor);

/// The error for reading a parameter that is not gathered.
std::string absence_of(const std::string& parameter);
/// A tensor laid out like `like`, without memory. Reading it throws the message.
at::Tensor storage_free_like(const at::Tensor& like, c10::ScalarType type, const std::string& message);
/// Frees the memory of a tensor and of all its views, such as those that autograd has saved.
void free_memory(const at::Tensor& tensor, const std::string& message);
/// Gives them all new, uninitialised memory.
void refill_memory(const at::Tensor& tensor);

}  // namespace hookline
