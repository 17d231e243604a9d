#pragma once

#include <chrono>

#include <hookline/runner/hook.h>
#include <hookline/runner/outputs.h>

namespace hookline {

/// Logs "avg throughput": the samples a second of all ranks, since the first `warmup_iters` of the epoch.
class ThroughputHook : public Hook {
 public:
  explicit ThroughputHook(const Config& config = {}) : warmup_(config.get<int64_t>("warmup_iters", 0)) {
    config.require(warmup_ >= 0, "warmup_iters", "must not be negative");
  }

  void before_train_epoch(Runner& /*runner*/) override { iters_ = 0; }

  void before_train_iter(Runner& /*runner*/) override {
    if (iters_ > warmup_) return;
    start_ = Clock::now();
    samples_ = 0;
  }

  void after_train_iter(Runner& runner) override {
    if (iters_++ < warmup_) return;
    samples_ += static_cast<double>(runner.outputs().num_samples * runner.world_size());
    runner.log_buffer().set("avg throughput", samples_ / std::chrono::duration<double>(Clock::now() - start_).count());
  }

 private:
  using Clock = std::chrono::steady_clock;

  int64_t warmup_;
  int64_t iters_ = 0;
  double samples_ = 0;
  Clock::time_point start_;
};

}  // namespace hookline
