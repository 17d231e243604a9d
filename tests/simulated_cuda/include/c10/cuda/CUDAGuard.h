#pragma once

#include <c10/core/DeviceGuard.h>
#include <cuda_runtime_api.h>

namespace c10::cuda {

using CUDAGuard = DeviceGuard;
inline cudaStream_t getCurrentCUDAStream() { return nullptr; }

}  // namespace c10::cuda
