#pragma once

// What this build knows of CUDA without LibTorch.

#include <optional>
#include <string>

namespace hookline {

bool is_built_with_cuda();

/// Says so if the machine has a driver, and that is too old for this build.
std::optional<std::string> describe_old_driver();

/// The same for two processes exactly if they have the same GPU, whatever CUDA_VISIBLE_DEVICES makes of its index.
std::string gpu_uuid(int index);

}  // namespace hookline
