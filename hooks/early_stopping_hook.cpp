#include <hookline/hooks/early_stopping_hook.h>

#include <hookline/hooks/metric_rule.h>

namespace hookline {

EarlyStoppingHook::EarlyStoppingHook(const Config& config)
    : place_(config.where("monitor")),
      metric_(config.get<std::string>("monitor")),
      sign_(prefers_greater(config, metric_) ? 1 : -1),
      least_gain_(config.get("min_delta", 0.1)),
      patience_(config.get<int64_t>("patience", 5)),
      threshold_(config.get_optional<double>("stopping_threshold")),
      checks_finite_(config.get("check_finite", true)),
      is_strict_(config.get("strict", false)) {
  config.require(patience_ >= 0, "patience", "must not be negative");
}

void EarlyStoppingHook::after_val_epoch(Runner& runner) {
  const double* score = runner.metrics().find(metric_);
  if (score == nullptr) {
    const std::string problem =
        concat(place_, ": the validation has no such metric; ", suggest(metric_, runner.metrics().keys()));
    if (is_strict_) throw Error(problem);
    return log_warning(problem);
  }
  if (checks_finite_ && !std::isfinite(*score)) return runner.request_stop(concat(metric_, " is ", *score));
  if (threshold_ && sign_ * *score > sign_ * *threshold_)
    return runner.request_stop(concat(metric_, " has passed ", *threshold_));
  if (!best_ || sign_ * *score >= sign_ * *best_ + least_gain_) {
    best_ = *score;
    stale_ = 0;
  } else if (++stale_ >= patience_) {
    runner.request_stop(concat(metric_, " has not improved on ", *best_, " in ", stale_, " validations"));
  }
}

}  // namespace hookline
