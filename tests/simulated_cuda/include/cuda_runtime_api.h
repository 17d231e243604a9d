#pragma once

// As much of CUDA's runtime as hookline calls.

#include <cstdlib>

inline constexpr int CUDART_VERSION = 13000;

enum cudaError_t : char { cudaSuccess };
using cudaStream_t = void*;

struct cudaDeviceProp {
  struct {
    char bytes[16];
  } uuid;
};

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "no error"; }

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  properties->uuid = {{static_cast<char>(device)}};
  return cudaSuccess;
}

inline cudaError_t cudaDriverGetVersion(int* version) {
  const char* given = std::getenv("SIMULATED_CUDA_DRIVER");
  *version = given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : CUDART_VERSION;
  return cudaSuccess;
}
