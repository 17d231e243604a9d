#pragma once

#include <filesystem>

#include <ATen/core/Tensor.h>

#include <hookline/core/batch.h>

namespace hookline {

/// Reads a NumPy .npy file of numbers, in either byte order and either memory order.
HOOKLINE_API at::Tensor read_npy(const std::filesystem::path& file);

/// The arrays of an .npz file, by name.
HOOKLINE_API TensorMap read_npz(const std::filesystem::path& file);

}  // namespace hookline
