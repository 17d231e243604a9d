// Our side of bench/update.py. `bench_update DEVICE SIZE...` makes parameters of those sizes. Then, for each line on
// standard input, it prints the milliseconds of one unscale + clip + AdamW, and of merely touching the same memory.

#include <iostream>

#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/ops/randn.h>

#include "timing.h"
#include <hookline/core/model.h>
#include <hookline/optim/adam.h>
#include <hookline/optim/updater.h>

namespace {

using namespace hookline;

struct Weights : Model {
  Losses loss(const Batch& /*batch*/) override { return {}; }
};

/// The memory traffic that no update can avoid: the gradients are read twice, and three tensors read and written.
void touch_memory(Optimizer& optimizer) {
  constexpr int64_t kGrain = 1 << 15;
  for (const ParamState& state : optimizer.groups().front().members) state.parameter->grad().sum();
  for (ParamState& state : optimizer.groups().front().members) {
    const float* grad = state.parameter->grad().const_data_ptr<float>();
    auto* weight = state.parameter->value.data_ptr<float>();
    auto* mean = state.buffer("exp_avg").data_ptr<float>();
    auto* square = state.buffer("exp_avg_sq").data_ptr<float>();
    at::parallel_for(0, state.parameter->value.numel(), kGrain, [=](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        const float nothing = grad[i] * 0;
        weight[i] += nothing;
        mean[i] += nothing;
        square[i] += nothing;
      }
    });
  }
}

void serve(const std::vector<std::string>& arguments) {
  const c10::Device device(arguments.at(0));
  Weights model;
  for (size_t i = 1; i < arguments.size(); ++i)
    model.register_parameter(concat("p", i), at::randn({std::stoll(arguments[i])}));
  ParameterTable table(model, device, false);
  AdamW optimizer(Config{{"lr", 1e-3}, {"weight_decay", 0.05}});
  optimizer.adopt(table);
  for (Parameter& parameter : table) parameter.set_grad(at::randn(parameter.value.sizes()));
  Updater updater;
  const auto wait_for_device = [&] {
    if (!device.is_cpu()) at::accelerator::synchronizeDevice(0);
  };
  for (std::string line; std::getline(std::cin, line);) {
    for (const Parameter& parameter : table) parameter.grad().fill_(100);
    wait_for_device();
    const double update = bench::milliseconds([&] {
      if (!updater.update({&optimizer}, {.loss_scale = 1024, .clip = GradClip{1}}).is_applied) throw Error("skipped");
      wait_for_device();
    });
    const double floor = device.is_cpu() ? bench::milliseconds([&] { touch_memory(optimizer); }) : 0;
    std::cout << update << ' ' << floor << '\n' << std::flush;
  }
}

}  // namespace

int main(int argc, char** argv) {
  return bench::reporting_errors([&] {
    serve({argv + 1, argv + argc});
    return 0;
  });
}
