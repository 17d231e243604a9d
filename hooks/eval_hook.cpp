#include <hookline/hooks/eval_hook.h>

namespace hookline {

EvalHook::EvalHook(std::shared_ptr<Loader> loader, std::vector<std::shared_ptr<Metric>> metrics, const Config& config)
    : PeriodicHook(config),
      loader_(std::move(loader)),
      metrics_(std::move(metrics)),
      interval_(config.get<int64_t>("interval", 1)),
      start_(config.get_optional<int64_t>("start").value_or(interval_)),
      is_initial_(config.get("initial", false) || start_ == 0),
      is_final_(config.get("at_end", false)) {
  config.require(interval_ >= 1, "interval", "must be at least 1");
  config.require(start_ >= 0, "start", "must not be negative");
}

void EvalHook::serialize(State& state) {
  if (is_due_ || state.is_loading()) state("is_due", is_due_);
}

void EvalHook::after_load_checkpoint(Runner& runner) {
  if (is_due_) runner.at_start([this, &runner] { evaluate(runner); });
}

void EvalHook::before_epoch(Runner& runner) {
  if (is_initial_ && runner.iter() == 0 && runner.mode() == Mode::train) evaluate(runner);
}

void EvalHook::after_step(Runner& runner, int64_t done, bool is_last) {
  if ((done >= start_ && (done - start_) % interval_ == 0) || (is_final_ && is_last)) evaluate(runner);
}

void EvalHook::evaluate(Runner& runner) {
  if (!loader_) throw Error("EvalHook needs a loader");
  is_due_ = true;
  if (runner.error()) return;
  runner.evaluate(*loader_, metrics_);
  is_due_ = false;
}

}  // namespace hookline
