#pragma once

#include <filesystem>

#include <hookline/core/batch.h>
#include <hookline/formats/pth.h>

namespace hookline {

HOOKLINE_API TensorMap read_safetensors(const std::filesystem::path& file);
/// Tensors::skip reads them all the same.
HOOKLINE_API TensorMap read_safetensors(const std::filesystem::path& file, Tensors tensors);

/// The file appears whole or not at all.
HOOKLINE_API void write_safetensors(const std::filesystem::path& file, const TensorMap& tensors);

}  // namespace hookline
