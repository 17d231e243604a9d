#include <hookline/hooks/eval_hook.h>

namespace hookline {

EvalHook::EvalHook(std::shared_ptr<Loader> loader, std::vector<std::shared_ptr<Metric>> metrics, const Config& config)
    : PeriodicHook(config),
      loader_(std::move(loader)),
      metrics_(std::move(metrics)),
      intervals_{{0, config.get<int64_t>("interval", 1)}},
      start_(config.get_optional<int64_t>("start")),
      begin_(config.get<int64_t>("val_begin", 0)),
      is_initial_(config.get("initial", false) || start_ == 0),
      is_final_(config.get("at_end", false)) {
  config.require(intervals_.at(0) >= 1, "interval", "must be at least 1");
  config.require(start_.value_or(0) >= 0, "start", "must not be negative");
  for (const auto& pair : config.get<std::vector<std::vector<int64_t>>>("dynamic_intervals", {})) {
    config.require(pair.size() == 2 && pair[1] >= 1, "dynamic_intervals",
                   "must be pairs of a count and an interval of at least 1, such as [[280, 1]]");
    intervals_[std::max<int64_t>(pair[0], 0)] = pair[1];
  }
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
  const int64_t counted = done - start_.value_or(0);
  const bool is_due = counted >= 0 && counted % std::prev(intervals_.upper_bound(done))->second == 0;
  if (done >= begin_ && (is_due || (is_final_ && is_last))) evaluate(runner);
}

void EvalHook::evaluate(Runner& runner) {
  if (!loader_) throw Error("EvalHook needs a loader");
  is_due_ = true;
  if (runner.error()) return;
  runner.evaluate(*loader_, metrics_);
  is_due_ = false;
}

}  // namespace hookline
