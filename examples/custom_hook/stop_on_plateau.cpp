#include <hookline/runner/hook.h>

/// Stops the run once top-1 accuracy has not improved for `patience` evaluations.
class StopOnPlateauHook : public hookline::Hook {
 public:
  explicit StopOnPlateauHook(const hookline::Config& cfg) : patience_(cfg.get<int>("patience", 3)) {}

  void after_val_epoch(hookline::Runner& runner) override {
    const double top1 = runner.metrics().at("accuracy_top-1");
    stale_ = top1 > best_ ? 0 : stale_ + 1;
    best_ = std::max(best_, top1);
    if (stale_ >= patience_) runner.request_stop("no progress");
  }

  void serialize(hookline::State& state) override { state("best", best_)("stale", stale_); }

 private:
  int patience_;
  int stale_ = 0;
  double best_ = 0;
};

HOOKLINE_PLUGIN(registry) { registry.hooks.add<StopOnPlateauHook>("StopOnPlateauHook"); }
