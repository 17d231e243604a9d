#include <hookline/core/cuda_build.h>

#ifdef HOOKLINE_CUDA
#include <cuda_runtime_api.h>
#endif

#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {

#ifdef HOOKLINE_CUDA

bool is_built_with_cuda() { return true; }

std::optional<std::string> describe_old_driver() {
  constexpr int kMajor = 1000;  // CUDA 12.4 is 12040.
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0 || driver / kMajor >= CUDART_VERSION / kMajor)
    return std::nullopt;
  return concat("the NVIDIA driver supports CUDA ", driver / kMajor, '.', driver % kMajor / 10,
                ", and this build needs ", CUDART_VERSION / kMajor);
}

std::string gpu_uuid(int index) {
  cudaDeviceProp properties{};
  if (const cudaError_t status = cudaGetDeviceProperties(&properties, index); status != cudaSuccess)
    throw Error(concat("cuda:", index, " does not answer: ", cudaGetErrorString(status)));
  return {properties.uuid.bytes, sizeof properties.uuid.bytes};
}

#else

bool is_built_with_cuda() { return false; }
std::optional<std::string> describe_old_driver() { return std::nullopt; }
std::string gpu_uuid(int /*index*/) { throw Error("this build has no CUDA"); }

#endif

}  // namespace hookline
