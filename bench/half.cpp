// Times the heavy operators on the CPU, forward and backward, under autocast against fp32. The casts of the fp32
// weights and their gradients are included. With --check, it exits with 1 if a default setting takes over 1.5 times as
// long as fp32.

#include <iomanip>
#include <iostream>

#include <ATen/ATen.h>

#include "timing.h"
#include <hookline/core/model.h>
#include <hookline/optim/half_emulation.h>
#include <hookline/optim/precision.h>
#include <hookline/runner/runner.h>

namespace {

using namespace hookline;
using Tensors = std::vector<at::Tensor>;

struct Workload {
  const char* name;
  /// Activations arrive in the precision of the layer before, and weights in fp32.
  Tensors activations;
  Tensors weights;
  std::function<at::Tensor(const Tensors&)> forward;
};

std::vector<Workload> workloads() {
  const auto image = [](c10::IntArrayRef shape) { return at::randn(shape).contiguous(at::MemoryFormat::ChannelsLast); };
  const at::Tensor heads = at::randn({8, 12, 197, 64});
  return {{"linear 1576x768 to 3072",
           {at::randn({1576, 768})},
           {at::randn({3072, 768}), at::randn({3072})},
           [](const Tensors& in) { return at::linear(in[0], in[1], in[2]); }},
          {"linear 128x512 to 512",
           {at::randn({128, 512})},
           {at::randn({512, 512}), at::randn({512})},
           [](const Tensors& in) { return at::linear(in[0], in[1], in[2]); }},
          {"matmul 96 of 197x64x197",
           {heads, heads.transpose(2, 3).contiguous()},
           {},
           [](const Tensors& in) { return at::matmul(in[0], in[1]); }},
          {"conv 3x3, 16x64x32x32",
           {image({16, 64, 32, 32})},
           {image({64, 64, 3, 3})},
           [](const Tensors& in) { return at::conv2d(in[0], in[1], {}, 1, 1); }},
          {"conv 1x1, 16x256x14x14",
           {image({16, 256, 14, 14})},
           {image({1024, 256, 1, 1})},
           [](const Tensors& in) { return at::conv2d(in[0], in[1]); }},
          {"attention 8x12x197x64", {heads, heads, heads}, {}, [](const Tensors& in) {
             return at::scaled_dot_product_attention(in[0], in[1], in[2]);
           }}};
}

double time_once(const Workload& workload, const Precision& precision) {
  const std::shared_ptr<void> emulation = precision.is_emulated_on(at::kCPU) ? emulate_half_on_cpu() : nullptr;
  Tensors inputs;
  for (const at::Tensor& activation : workload.activations) inputs.push_back(activation.to(precision.dtype).detach());
  for (const at::Tensor& weight : workload.weights) inputs.push_back(weight.detach());
  for (const at::Tensor& input : inputs) input.requires_grad_();
  return bench::milliseconds([&] {
    at::Tensor output;
    {
      const AutocastScope autocast(precision, at::kCPU);
      output = workload.forward(inputs);
    }
    output.backward(output.detach());
  });
}

bool report() {
  constexpr int kRounds = 15;
  constexpr double kTarget = 1.5;
  // As in training, where a runner has set the allocator up.
  const Runner runner(adapt_module(std::make_shared<torch::nn::Module>(), [](const Batch&) { return Losses{}; }),
                      {.device = "cpu"});
  const OrderedMap<Precision> columns{
      {"fp32", {}},
      {"float16", Precision::from({})},
      {"bfloat16", Precision::from({{"dtype", "bfloat16"}})},
      {"bf16 emulated", Precision::from({{"dtype", "bfloat16"}, {"cpu_half", "emulate"}})}};
  std::cout << "float16 hardware: " << cpu_has_hardware_for(at::kHalf)
            << ", bfloat16 hardware: " << cpu_has_hardware_for(at::kBFloat16) << '\n';
  bool is_met = true;
  for (const Workload& workload : workloads()) {
    OrderedMap<std::vector<double>> times;
    for (int round = 0; round < kRounds; ++round) {
      for (const auto& [name, precision] : columns) times[name].push_back(time_once(workload, precision));
    }
    const double fp32 = bench::median(times.at("fp32"));
    times.erase("fp32");
    std::cout << std::left << std::setw(26) << workload.name << "fp32 " << std::setw(10)
              << format_fixed(fp32, 2) + " ms";
    for (const auto& [name, values] : times) {
      std::cout << "  " << name << ' ' << format_fixed(bench::median(values) / fp32, 2) << 'x';
      is_met = is_met && bench::median(values) <= kTarget * fp32;
    }
    std::cout << '\n';
  }
  return is_met;
}

}  // namespace

int main(int argc, char** argv) {
  return bench::reporting_errors(
      [&] { return report() || argc < 2 || std::string_view(argv[1]) != "--check" ? 0 : 1; });
}
