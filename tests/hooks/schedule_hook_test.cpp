// Every policy is compared with upstream in optim/schedules_test.cpp.

#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using LearningRates = Scratch;

/// Over 3 epochs of 2 iterations, from a rate of 1.
std::vector<double> rates_of(const std::string& schedule, const Prepare& prepare = nullptr) {
  std::vector<double> rates;
  train(small_recipe({"data.samples_per_gpu=40", "optimizer.lr=1", "lr_config=" + schedule}), [&](Runner& runner) {
    runner.on(Event::before_backward, 50, [&](Runner& now) { rates.push_back(now.current_lr().front()); });
    if (prepare) prepare(runner);
  });
  return rates;
}

TEST_F(LearningRates, AWarmUpMultipliesAScheduleThatIsDecayingAlready) {
  EXPECT_THAT(
      rates_of(
          R"({"policy": "step", "step": 1, "gamma": 0.5, "warmup": "constant", "warmup_iters": 3, "warmup_ratio": 0.25})"),
      ElementsAre(0.25, 0.25, 0.125, 0.5, 0.25, 0.25));
}

TEST_F(LearningRates, StepsMayCountIterationsAndHaveAFloor) {
  EXPECT_THAT(rates_of(R"({"policy": "Step", "step": [1, 3, 4], "gamma": 0.5, "by_epoch": false, "min_lr": 0.2})"),
              ElementsAre(1, 0.5, 0.5, 0.25, 0.2, 0.2));
}

TEST_F(LearningRates, AHooksOwnRateHoldsUntilTheScheduleNextSpeaks) {
  const auto meddle = [](Runner& runner) {
    runner.on(Event::after_train_iter, 50, [](Runner& now) {
      if (now.iter() == 0) now.set_lr(0.5);
    });
  };
  EXPECT_THAT(rates_of(R"({"policy": "fixed"})", meddle), ElementsAre(1, 0.5, 1, 1, 1, 1));
  EXPECT_THAT(rates_of("None", meddle), ElementsAre(1, 0.5, 0.5, 0.5, 0.5, 0.5));
}

}  // namespace
}  // namespace hookline::test
