#include <hookline/hooks/early_stopping_hook.h>

#include <hookline/hooks/metric_rule.h>

namespace hookline {

EarlyStoppingHook::EarlyStoppingHook(const Config& config)
    : place_(config.locate("monitor")),
      metric_(config.get<std::string>("monitor")),
      sign_(prefers_greater(config, metric_) ? 1 : -1),
      least_gain_(config.get("min_delta", 0.1)),
      patience_(config.get<int64_t>("patience", 5)),
      threshold_(config.get_optional<double>("stopping_threshold")),
      checks_finite_(config.get("check_finite", true)),
      is_strict_(config.get("strict", false)),
      tracked_(metric_),
      tracked_sign_(sign_) {
  config.require(patience_ >= 0, "patience", "must not be negative");
}

void EarlyStoppingHook::serialize(State& state) {
  if (state.is_loading()) tracked_.clear();
  state("best", best_)("stale", stale_)("last", last_)("monitor", tracked_)("sign", tracked_sign_);
}

void EarlyStoppingHook::after_load_checkpoint(Runner& runner) {
  if (!tracked_.empty()) return;
  const Value& hooks = runner.checkpoint().other.at("hookline").get("config").get("custom_hooks");
  for (const Value& hook : hooks.is(Value::Kind::list) ? hooks.list() : List{hooks}) {
    if (hook.get("monitor").is(Value::Kind::text) && tracked_ != metric_) tracked_ = hook.at("monitor").text();
  }
}

void EarlyStoppingHook::before_run(Runner& runner) {
  if ((!tracked_.empty() && tracked_ != metric_) || tracked_sign_ != sign_) {
    place_.warn("the checkpoint's run watched ", tracked_, tracked_sign_ > 0 ? " rise" : " fall",
                ", so a new best begins");
    best_ = last_ = std::nullopt;
    stale_ = 0;
  }
  tracked_ = metric_;
  tracked_sign_ = sign_;
  const std::optional<std::string> reason = reason_to_stop();
  if (!reason) return;
  place_.warn("the run has stopped early, and stays stopped, as ", *reason,
              "; to go on, relax this hook's options or remove it");
  runner.request_stop(*reason);
}

std::optional<std::string> EarlyStoppingHook::reason_to_stop() const {
  if (last_ && checks_finite_ && !std::isfinite(*last_)) return concat(metric_, " is ", *last_);
  if (last_ && threshold_ && sign_ * *last_ > sign_ * *threshold_) return concat(metric_, " has passed ", *threshold_);
  if (!best_ || stale_ < std::max<int64_t>(patience_, 1)) return std::nullopt;
  return concat(metric_, " has not improved on ", *best_, " in ", stale_, " validations");
}

void EarlyStoppingHook::after_val_epoch(Runner& runner) {
  const double* score = runner.metrics().find(metric_);
  if (score == nullptr) {
    const std::string problem =
        concat(place_.text(), ": the validation has no such metric; ", suggest(metric_, runner.metrics().keys()));
    if (is_strict_) throw Error(problem);
    return log_warning(problem);
  }
  last_ = *score;
  if (!best_ || sign_ * *score >= sign_ * *best_ + least_gain_) {
    best_ = *score;
    stale_ = 0;
  } else {
    ++stale_;
  }
  if (const std::optional<std::string> reason = reason_to_stop()) runner.request_stop(*reason);
}

}  // namespace hookline
