#pragma once

// Tensors travel as bytes where nothing is computed on them, since the back ends know only some types.

#include <cstring>
#include <string>

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/util/accumulate.h>

namespace hookline {

/// A view if the tensor is contiguous, or else a copy.
inline at::Tensor bytes_of(const at::Tensor& tensor) {
  return tensor.detach().contiguous().as_strided({tensor.numel()}, {1}).view(at::kByte);
}

inline at::Tensor bytes_of(const std::string& text) {
  at::Tensor bytes = at::empty({std::ssize(text)}, at::kByte);
  if (!text.empty()) std::memcpy(bytes.data_ptr(), text.data(), text.size());
  return bytes;
}

inline std::string text_of(const at::Tensor& bytes) {
  const at::Tensor local = bytes.cpu();
  return {static_cast<const char*>(local.const_data_ptr()), local.nbytes()};
}

/// The tensor that the bytes start with.
inline at::Tensor from_bytes(const at::Tensor& bytes, c10::IntArrayRef shape, c10::ScalarType type) {
  const auto width = static_cast<int64_t>(c10::elementSize(type));
  const at::Tensor wanted = bytes.narrow(0, 0, c10::multiply_integers(shape) * width);
  if (wanted.numel() == 0) return at::empty(shape, bytes.options().dtype(type));
  return (wanted.storage_offset() % width == 0 ? wanted : wanted.clone()).view(type).view(shape);
}

}  // namespace hookline
