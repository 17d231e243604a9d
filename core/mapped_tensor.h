#pragma once

#include <filesystem>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

// Tensors whose memory is a file's. Only the pages in use count as the process's, so it can hold more than fits.
namespace hookline {

/// A smaller tensor is not worth a mapping.
inline constexpr int64_t kLeastMappedBytes = 1 << 18;

/// Whether a write reaches the file.
enum class Mapping : uint8_t { shared, copy_on_write };

/// A tensor of bytes, which outlives the descriptor.
at::Tensor map_bytes(int descriptor, int64_t offset, int64_t bytes, Mapping mapping);

/// The same, copy-on-write, for part of a file.
at::Tensor map_file_range(const std::filesystem::path& file, int64_t offset, int64_t bytes);

/// Whether its storage came from `map_bytes`.
HOOKLINE_API bool is_mapped(const at::Tensor& tensor);

/// Leaves the pages of a mapped tensor to the file, from which they come back when read. It does nothing to any other
/// tensor, nor to a copy-on-write one that an operator has written to.
HOOKLINE_API void drop_pages(const at::Tensor& tensor);

}  // namespace hookline
