#include <hookline/recipe/process_settings.h>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <hookline/core/log.h>
#include <hookline/models/cpu_kernels.h>
#include <hookline/models/kernels/aten_operators.h>

namespace hookline {

ProcessSettings::ProcessSettings() {
  using at::Context;
  Context& context = at::globalContext();
  const auto keep = [&](auto get, auto set) {
    undo_.emplace_back([&context, get, set, before = std::invoke(get, context)] {
      if (std::invoke(get, context) != before) std::invoke(set, context, before);
    });
  };
  keep(&Context::benchmarkCuDNN, &Context::setBenchmarkCuDNN);
  keep(&Context::deterministicCuDNN, &Context::setDeterministicCuDNN);
  keep(&Context::deterministicFillUninitializedMemory, &Context::setDeterministicFillUninitializedMemory);
  keep(&Context::userEnabledFlashSDP, &Context::setSDPUseFlash);
  keep(&Context::userEnabledMemEfficientSDP, &Context::setSDPUseMemEfficient);
  keep(&Context::userEnabledCuDNNSDP, &Context::setSDPUseCuDNN);
  keep([](Context& now) { return std::pair(now.deterministicAlgorithms(), now.deterministicAlgorithmsWarnOnly()); },
       [](Context& now, std::pair<bool, bool> modes) { now.setDeterministicAlgorithms(modes.first, modes.second); });
  // The older getters throw once a program has used the newer setters.
  const auto allows_tf32 = [](at::Float32Op op) {
    return
        [op](Context& now) { return now.float32Precision(at::Float32Backend::CUDA, op) == at::Float32Precision::TF32; };
  };
  keep(allows_tf32(at::Float32Op::CONV), &Context::setAllowTF32CuDNN);
  keep(allows_tf32(at::Float32Op::MATMUL), &Context::setAllowTF32CuBLAS);
  keep([](Context& /*now*/) { return at::get_num_threads(); },
       [](Context& /*now*/, int count) { at::set_num_threads(count); });
  undo_.emplace_back([before = cpu_kernels_enabled()] { set_cpu_kernels_enabled(before); });
}

ProcessSettings::~ProcessSettings() {
  set_log_level(LogLevel::info);
  register_cpu_kernels(false);
  for (const std::function<void()>& undo : undo_) undo();
}

}  // namespace hookline
