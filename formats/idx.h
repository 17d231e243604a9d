#pragma once

#include <filesystem>

#include <ATen/core/Tensor.h>

#include <hookline/core/api.h>

namespace hookline {

/// Reads an IDX file of unsigned bytes, the format of MNIST, plain or gzipped.
HOOKLINE_API at::Tensor read_idx(const std::filesystem::path& file);

}  // namespace hookline
