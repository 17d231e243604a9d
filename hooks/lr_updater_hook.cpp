#include <hookline/hooks/lr_updater_hook.h>

#include <cmath>

#include <hookline/optim/optimizer.h>

namespace hookline {

LrUpdaterHook::LrUpdaterHook(std::shared_ptr<Schedule> schedule, const Config& config)
    : schedule_(std::move(schedule)),
      by_epoch_(config.get_optional<bool>("by_epoch")),
      warmup_(config.with_default("warmup", "none").choice("warmup", {"none", "constant", "linear", "exp"})),
      warmup_length_(config.get<int64_t>("warmup_iters", 0)),
      warmup_ratio_(config.get("warmup_ratio", 0.1)),
      warmup_by_epoch_(config.get("warmup_by_epoch", false)) {
  if (warmup_ == "none") {
    if (warmup_length_ > 0) log_warning(config.where("warmup_iters"), ": has no effect, as warmup is not set");
    return;
  }
  config.require(warmup_length_ > 0, "warmup_iters", "must be above 0 when there is a warmup");
  config.require(warmup_ratio_ > 0 && warmup_ratio_ <= 1, "warmup_ratio", "must be above 0 and at most 1");
}

LrUpdaterHook::LrUpdaterHook(const Config& config, const Registries& registries) : LrUpdaterHook(nullptr, config) {
  auto policy = config.get<std::string>("policy");
  // Upstream capitalises a policy that is written in lower case.
  for (const std::string& name : registries.schedules.names()) {
    if (!registries.schedules.contains(policy) && to_lower(name) == policy) policy = name;
  }
  const bool is_respelled = Value(policy) != config.get<Value>("policy");
  schedule_ = registries.schedules.build(is_respelled ? config.with("policy", Config::from(policy)) : config, "policy");
}

double LrUpdaterHook::warmup_factor(const Runner& runner) const {
  const int64_t length = warmup_length_ * (warmup_by_epoch_ ? runner.epoch_length() : 1);
  if (warmup_ == "none" || runner.iter() >= length) return 1;
  const double left = 1 - static_cast<double>(runner.iter()) / static_cast<double>(length);
  if (warmup_ == "linear") return 1 - left * (1 - warmup_ratio_);
  return warmup_ == "exp" ? std::pow(warmup_ratio_, left) : warmup_ratio_;
}

void LrUpdaterHook::before_train_epoch(Runner& runner) {
  if (by_epoch_.value_or(true)) apply(runner, true);
}

// A schedule by epoch leaves alone what another hook sets within the epoch, unless its own value has moved: in a
// warm-up, or after a resume with another rate or length.
void LrUpdaterHook::before_train_iter(Runner& runner) { apply(runner, !by_epoch_.value_or(runner.is_epoch_based())); }

void LrUpdaterHook::apply(Runner& runner, bool even_if_unchanged) {
  const bool by_epoch = by_epoch_.value_or(runner.is_epoch_based());
  const int64_t done = by_epoch ? runner.epoch() : runner.iter();
  const int64_t total = by_epoch ? runner.max_epochs() : runner.max_iters();
  const double factor = warmup_factor(runner);
  size_t index = 0;
  for (const auto& [name, optimizer] : runner.optimizers()) {
    for (ParamGroup& group : optimizer->groups()) {
      const double rate = schedule_->rate(group.number("initial_lr"), done, total) * factor;
      if (index == applied_.size()) applied_.push_back(NAN);
      if (std::exchange(applied_[index++], rate) != rate || even_if_unchanged) group.set_lr(rate);
    }
  }
}

}  // namespace hookline
