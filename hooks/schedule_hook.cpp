#include <hookline/hooks/schedule_hook.h>

#include <hookline/optim/group_value.h>
#include <hookline/optim/optimizer.h>

namespace hookline {

ScheduleHook::ScheduleHook(std::string option, std::shared_ptr<Schedule> schedule, const Config& config)
    : option_(std::move(option)),
      place_(config.locate()),
      schedule_(std::move(schedule)),
      by_epoch_(config.get_optional<bool>("by_epoch")),
      by_update_(config.get("by_update", false)),
      warmup_{.iters = config.get("warmup_iters", 0), .ratio = config.get("warmup_ratio", option_ == "lr" ? 0.1 : 0.9)},
      warms_by_epoch_(config.get("warmup_by_epoch", false)) {
  const std::string shape =
      config.with_default("warmup", "none").choice("warmup", {"none", "constant", "linear", "exp"});
  if (shape == "none") {
    if (std::exchange(warmup_.iters, 0) > 0)
      config.locate("warmup_iters").warn("has no effect, as warmup is not set; set that to linear, constant or exp");
    return;
  }
  if (shape != "constant") warmup_.shape = shape == "linear" ? Warmup::Shape::linear : Warmup::Shape::exp;
  config.require(warmup_.iters > 0, "warmup_iters", "must be above 0 when there is a warmup");
  config.require(warmup_.ratio > 0 && warmup_.ratio <= 1, "warmup_ratio", "must be above 0 and at most 1");
}

void ScheduleHook::choose_schedule(const Config& config, const Registry<Schedule>& registry) {
  auto policy = config.get<std::string>("policy");
  // Upstream capitalises a policy that is written in lower case.
  for (const std::string& name : registry.names()) {
    if (!registry.contains(policy) && to_lower(name) == policy) policy = name;
  }
  const bool is_respelled = Value(policy) != config.get<Value>("policy");
  schedule_ = registry.build(is_respelled ? config.with("policy", Config::from(policy)) : config, "policy");
  config.require(!schedule_ || !schedule_->needs_iterations() || !by_epoch_.value_or(false), "by_epoch",
                 "must be false for this policy");
}

void ScheduleHook::on_register(Runner& runner) {
  for (const auto& [name, optimizer] : runner.optimizers()) {
    if (!has_group_value(optimizer->defaults(), option_))
      place_.fail("the optimizer has no ", option_, " to schedule; remove this");
    if (const auto shared = schedule_ ? schedule_->shared_value() : std::nullopt)
      warn_if_overrides_groups(*shared, option_, *optimizer);
  }
}

bool ScheduleHook::counts_epochs(const Runner& runner) const {
  return !schedule_->needs_iterations() && by_epoch_.value_or(runner.is_epoch_based());
}

void ScheduleHook::before_train_epoch(Runner& runner) {
  if (counts_epochs(runner)) apply(runner, true);
}

// A schedule by epoch leaves alone what another hook sets within the epoch, unless its own value has moved: in a
// warm-up, or after a resume with another rate or length.
void ScheduleHook::before_train_iter(Runner& runner) {
  if (by_update_) check_updates_(runner, place_);
  apply(runner, !counts_epochs(runner));
}

double ScheduleHook::value_at(double initial, const ScheduleContext& now) const {
  if (now.iter >= now.warmup.iters) return schedule_->rate(initial, now);
  return option_ == "lr" ? schedule_->warm_rate(initial, now)
                         : schedule_->rate(initial, now) / now.warmup.factor(now.iter);
}

ScheduleContext ScheduleHook::context_of(const Runner& runner) const {
  const bool by_epoch = counts_epochs(runner);
  const int64_t stride = by_update_ ? runner.accumulation().steps : 1;
  const int64_t steps = by_update_ ? std::max<int64_t>(runner.max_updates(), 1) : runner.max_iters();
  // The last iterations may belong to no update.
  const int64_t step = by_update_ ? std::min(runner.num_updates(), steps - 1) : runner.iter();
  ScheduleContext now{.done = by_epoch ? runner.epoch() : step,
                      .total = by_epoch ? runner.max_epochs() : steps,
                      .by_epoch = by_epoch,
                      .iter = step,
                      .epoch_length = std::max<int64_t>(runner.epoch_length() / stride, 1),
                      .warmup = warmup_};
  if (warms_by_epoch_) now.warmup.iters = now.warmup.iters * runner.epoch_length() / stride;
  return now;
}

void ScheduleHook::apply(Runner& runner, bool even_if_unchanged) {
  ScheduleContext now = context_of(runner);
  const std::string initial_key = "initial_" + option_;
  size_t index = 0;
  for (const auto& [name, optimizer] : runner.optimizers()) {
    now.groups = optimizer->groups().size();
    for (now.group = 0; now.group < now.groups; ++now.group) {
      Dict& options = optimizer->groups()[now.group].options;
      // From the config, so that a resume with another momentum takes effect. mmcv resumes from this key.
      if (option_ != "lr") options.set(initial_key, group_value(optimizer->configuration(now.group), option_));
      const double value = value_at(options.at(initial_key).real(), now);
      if (index == applied_.size()) applied_.push_back(NAN);
      if (std::exchange(applied_[index++], value) != value || even_if_unchanged)
        set_group_value(options, option_, value);
    }
  }
}

}  // namespace hookline
