#include <hookline/core/device.h>

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>

#include <hookline/core/cuda_build.h>
#include <hookline/core/error.h>
#include <hookline/core/text.h>

namespace hookline {

c10::Device resolve_device(const std::string& name, int local_rank) {
  if (name == "cpu") return at::kCPU;
  const int gpus = is_built_with_cuda() ? at::detail::getCUDAHooks().deviceCount() : 0;
  const char* remedy = is_built_with_cuda()
                           ? "use --device cpu, or check nvidia-smi and CUDA_VISIBLE_DEVICES"
                           : "this build has no CUDA; use --device cpu, or build with HOOKLINE_CUDA=ON";
  if (const std::optional<std::string> fault = gpus == 0 ? describe_old_driver() : std::nullopt)
    throw ConfigError(*fault + "; update the driver, build for its CUDA version, or use --device cpu");
  if (name == "auto" && gpus == 0) return at::kCPU;
  const std::string digits = name.starts_with("cuda:") ? name.substr(5) : "0";
  if ((name != "auto" && name != "cuda" && !name.starts_with("cuda:")) || digits.empty() || digits.size() > 2 ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    throw ConfigError(concat("unknown device ", in_quotes(name), "; choose from auto, cpu, cuda, cuda:N"));
  }
  const int index = name.starts_with("cuda:") ? std::stoi(digits) : local_rank % std::max(gpus, 1);
  if (index >= gpus)
    throw ConfigError(concat("device ", name, " was asked for and ", gpus, " GPUs are usable; ", remedy));
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::accelerator::setDeviceIndex(static_cast<c10::DeviceIndex>(index));
  return {at::kCUDA, static_cast<c10::DeviceIndex>(index)};
}

}  // namespace hookline
