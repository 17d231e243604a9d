#include <hookline/core/version.h>

#include <ATen/Context.h>
#include <ATen/Version.h>
#include <torch/version.h>

#include <hookline/core/text.h>

namespace hookline {

std::string describe_build() {
  std::vector<std::string> back_ends{concat("CPU (", at::get_cpu_capability(), ")")};
  if (at::hasMKL()) back_ends.emplace_back("MKL");
  if (at::hasMKLDNN()) back_ends.emplace_back("oneDNN");
#ifdef HOOKLINE_CUDA
  back_ends.push_back(concat("CUDA (devices: ", at::detail::getCUDAHooks().deviceCount(), ")"));
#endif
  return concat("hookline " HOOKLINE_VERSION " (plugin ABI " HOOKLINE_ABI ")\nLibTorch " TORCH_VERSION "\nback ends: ",
                join(back_ends));
}

}  // namespace hookline
