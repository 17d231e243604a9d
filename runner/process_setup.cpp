#include <hookline/runner/process_setup.h>

#include <malloc.h>

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/core/Tensor.h>

namespace hookline {

c10::Device resolve_device(const std::string& name) {
#ifdef HOOKLINE_CUDA
  const int gpus = at::detail::getCUDAHooks().deviceCount();
  const char* remedy = "use --device cpu, or check nvidia-smi and CUDA_VISIBLE_DEVICES";
#else
  const int gpus = 0;
  const char* remedy = "this build has no CUDA; use --device cpu, or build with HOOKLINE_CUDA=ON";
#endif
  if (name == "cpu" || (name == "auto" && gpus == 0)) return at::kCPU;
  const std::string digits = name.starts_with("cuda:") ? name.substr(5) : "0";
  if ((name != "auto" && name != "cuda" && !name.starts_with("cuda:")) || digits.empty() || digits.size() > 2 ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    throw ConfigError(concat("unknown device ", in_quotes(name), "; choose from auto, cpu, cuda, cuda:N"));
  }
  const int index = std::stoi(digits);
  if (index >= gpus)
    throw ConfigError(concat("device ", name, " was asked for and ", gpus, " GPUs are usable; ", remedy));
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::accelerator::setDeviceIndex(static_cast<c10::DeviceIndex>(index));
  return {at::kCUDA, static_cast<c10::DeviceIndex>(index)};
}

void keep_freed_memory() {
  // By default glibc unmaps each large block when it is freed, and the next step faults every page in again.
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

Dict save_random_state(c10::Device device) {
  Dict saved;
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    saved.set(c10::DeviceTypeName(each.type(), true), at::globalContext().defaultGenerator(each).get_state());
  }
  return saved;
}

void restore_random_state(const Value& saved, c10::Device device) {
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    const Value& state = saved.get(c10::DeviceTypeName(each.type(), true));
    if (!state.is_null()) at::Generator(at::globalContext().defaultGenerator(each)).set_state(state.tensor());
  }
}

}  // namespace hookline
