// Each of the simulated GPU's checks can fail.

#include <csignal>

#include <hookline/tests/simulated_cuda/simulated_cuda.h>
#include <hookline/tests/simulated_cuda/tests/recipes.h>

namespace hookline::test {
namespace {

using SimulatedChecks = Scratch;

TEST_F(SimulatedChecks, TheHostCrashesOnDeviceMemory) {
  const at::Tensor tensor = at::ones({3}, at::kCUDA);
  EXPECT_EXIT(std::exit(*tensor.const_data_ptr<float>() > 0 ? 0 : 1), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EQ(tensor.sum().item<double>(), 3);
}

TEST_F(SimulatedChecks, DevicesDoNotMix) {
  const at::Tensor tensor = at::ones({3}, at::kCUDA);
  for (const at::Tensor& other : {at::ones({3}), at::ones({3}, at::Device("cuda:1"))})
    EXPECT_THAT(failure_of<c10::Error>([&] { tensor.add(other); }), HasSubstr("same device"));
  EXPECT_THAT(failure_of<c10::Error>([&] { at::ones({}).add_(tensor[0]); }), HasSubstr("same device"));
  EXPECT_EQ(tensor.add(at::ones({})).sum().item<double>(), 6);
}

TEST_F(SimulatedChecks, WhatMakesTheHostWaitIsCounted) {
  const at::Tensor tensor = at::ones({3}, at::kCUDA);
  const auto waits_of = [&](const std::function<void(const at::Tensor&)>& action) {
    simulated::take_counts();
    action(tensor * 2);
    return simulated::take_counts().waits;
  };
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh[0].item(); }), 1);
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh.cpu(); }), 1);
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh.nonzero(); }), 1);
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh.index({fresh > 0}); }), 1);
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh.copy_(at::ones({3}), /*non_blocking=*/true); }), 1);
  EXPECT_EQ(waits_of([](const auto& fresh) { fresh.copy_(at::ones({3}).pin_memory(), /*non_blocking=*/true); }), 0);
  tensor.view({3, 1}).add(1).sum();
  EXPECT_EQ(simulated::take_counts().operators, 2);
}

TEST_F(SimulatedChecks, ACopyToTheHostArrivesOnlyWithAWait) {
  const at::Tensor copy = at::ones({3}, at::kCUDA).to(at::kCPU, at::kFloat, /*non_blocking=*/true);
  EXPECT_TRUE(copy.isnan().all().item<bool>());
  at::ones({}, at::kCUDA).item();
  EXPECT_EQ(copy.sum().item<double>(), 3);
}

TEST_F(SimulatedChecks, ACollectiveThatNcclWouldRefuseOrHangOnFails) {
  write_gpu_recipe({kNarrowVit});
  for (const auto& [how, message] :
       {std::pair{"type", "not supported"}, {"size", "would hang"}, {"order", "would hang"}}) {
    const Finished job = run_hookline(
        job_arguments(kDdp, how, {concat(R"(custom_hooks=[{"type": "BreaksNcclsRules", "how": ")", how, "\"}]")}));
    EXPECT_EQ(job.status, 1);
    EXPECT_THAT(job.err, Mentions("NCCL", message));
  }
}

}  // namespace
}  // namespace hookline::test
