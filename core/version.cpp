#include <hookline/core/version.h>

#include <ATen/Context.h>
#include <ATen/Version.h>
#include <torch/version.h>

#include <hookline/core/cuda_build.h>
#include <hookline/core/text.h>

namespace hookline {

std::string describe_build() {
  std::vector<std::string> back_ends{concat("CPU (", at::get_cpu_capability(), ")")};
  if (at::hasMKL()) back_ends.emplace_back("MKL");
  if (at::hasMKLDNN()) back_ends.emplace_back("oneDNN");
  if (is_built_with_cuda())
    back_ends.push_back(concat("CUDA (devices: ", int{at::detail::getCUDAHooks().deviceCount()}, ")"));
  return concat("hookline " HOOKLINE_VERSION " (plugin ABI " HOOKLINE_ABI ")\nLibTorch " TORCH_VERSION "\nback ends: ",
                join(back_ends));
}

}  // namespace hookline
