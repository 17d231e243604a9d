#pragma once

#include <filesystem>

#include <hookline/core/api.h>

namespace hookline {

/// Writes the weights that a checkpoint has as safetensors, without a model to check them against.
HOOKLINE_API void export_saved_weights(const std::string& checkpoint, const std::filesystem::path& output);

}  // namespace hookline
