#pragma once

#include <memory>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

// Tensors whose memory is a file's. Only the pages in use count as the process's, so it can hold more than fits.
namespace hookline {

/// A smaller tensor is not worth a mapping.
inline constexpr int64_t kLeastMappedBytes = 1 << 18;

/// A tensor of a file's first bytes, which outlives the descriptor. What is written to it reaches the file.
at::Tensor map_shared(int descriptor, int64_t bytes);

/// A tensor of some bytes in a copy-on-write mapping, whose `owner` it keeps.
at::Tensor view_mapping(char* data, int64_t bytes, std::shared_ptr<const void> owner);
/// Null for any other tensor.
std::shared_ptr<const void> owner_of_mapping(const at::Tensor& tensor);

/// Whether its storage came from one of those two.
HOOKLINE_API bool is_mapped(const at::Tensor& tensor);

/// Leaves the pages of a mapped tensor to the file, from which they come back when read. It does nothing to any other
/// tensor, nor to a copy-on-write one that an operator has written to.
HOOKLINE_API void drop_pages(const at::Tensor& tensor);

}  // namespace hookline
