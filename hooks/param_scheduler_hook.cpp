#include <hookline/hooks/param_scheduler_hook.h>

#include <hookline/optim/group_value.h>
#include <hookline/optim/optimizer.h>

namespace hookline {

ParamSchedulerHook::ParamSchedulerHook(const Config& config, const Registries& registries) {
  for (const Config& item : config.get<std::vector<Config>>("schedulers")) {
    item.attempt([&] {
      Entry entry{.config = item,
                  .begin = item.get("begin", 0.0),
                  .end = item.get_optional<double>("end"),
                  .is_in_epochs = item.get("by_epoch", true),
                  .is_converted = item.get("convert_to_iter_based", false),
                  .is_by_update = item.get("by_update", false)};
      item.require(entry.begin >= 0 && entry.begin <= INT32_MAX, "begin", "must be from 0 to 2^31");
      item.require(!entry.end || (*entry.end > entry.begin && *entry.end <= INT32_MAX), "end",
                   "must be after begin, and below 2^31");
      item.require(entry.is_in_epochs || !entry.is_converted, "convert_to_iter_based",
                   "needs by_epoch; remove one of them");
      item.require(
          !entry.is_by_update || !entry.is_in_epochs || entry.is_converted, "by_update",
          "is for a scheduler that steps within an epoch; set by_epoch to false, or convert_to_iter_based to true");
      item.require(item.get("last_step", -1) == -1, "last_step", "must be -1; a resume finds its place by itself");
      if (item.get("verbose", false)) item.locate("verbose").warn("has no effect; the logger shows the rate");
      entry.scheduler = registries.param_schedulers.build(item);
      if (entry.is_converted && entry.scheduler->follows_validation()) {
        item.locate("convert_to_iter_based").warn("has no effect, as this reacts to validations; remove it");
        entry.is_converted = false;
      }
      entries_.push_back(std::move(entry));
    });
  }
}

void ParamSchedulerHook::on_register(Runner& runner) {
  for (const Entry& entry : entries_) {
    for (const auto& [name, optimizer] : runner.optimizers()) {
      const std::string& option = entry.scheduler->option;
      if (!has_group_value(optimizer->defaults(), option))
        entry.config.fail(concat("the optimizer has no ", in_quotes(option), " to schedule; remove this"));
      if (const auto shared = entry.scheduler->shared_value()) warn_if_overrides_groups(*shared, option, *optimizer);
    }
    if (runner.is_epoch_based() || !entry.is_in_epochs) continue;
    if (entry.scheduler->follows_validation()) {
      if (entry.begin < 1) continue;
      entry.config.locate("begin").warn("counts epochs, so a run of iterations never gets there; remove it");
      continue;
    }
    entry.config.require(
        !entry.is_converted, "convert_to_iter_based",
        "needs a run of epochs; remove it, set by_epoch to false, and give every length in iterations");
    entry.config.locate("by_epoch")
        .warn(
            "never steps in a run of iterations, here or upstream; set it to false, and give every length in "
            "iterations");
  }
}

void ParamSchedulerHook::serialize(State& state) {
  state("applied_iter", applied_iter_)("applied_update", applied_update_)("inputs", inputs_);
  for (size_t i = 0; i < entries_.size(); ++i) {
    Value saved;
    const std::string name = concat(i, ' ', entries_[i].config.peek().at("type").text());
    if (state.is_loading()) state(name, saved);
    State own = saved.is_null() ? State() : State(saved.dict());
    entries_[i].scheduler->serialize(own);
    saved = own.fields();
    if (!state.is_loading() && !own.fields().empty()) state(name, saved);
  }
}

Value ParamSchedulerHook::describe_inputs(Runner& runner) const {
  List inputs{runner.max_iters(), runner.epoch_length()};
  for (const Entry& entry : entries_) inputs.push_back(entry.config.peek());
  for (const auto& [name, optimizer] : runner.optimizers()) inputs.push_back(optimizer->configuration());
  if (std::ranges::any_of(entries_, &Entry::is_by_update)) inputs.emplace_back(runner.max_updates());
  return inputs;
}

// A resumed run goes on from the values in its checkpoint, with whatever hooks did to them. If those followed from
// another config, or from another trainer, the schedule is worked out again from its start.
void ParamSchedulerHook::before_run(Runner& runner) {
  const Value inputs = describe_inputs(runner);
  if (std::exchange(inputs_, inputs) == inputs && applied_iter_ >= 0) return;
  for (const auto& [name, optimizer] : runner.optimizers()) {
    for (size_t group = 0; group < optimizer->groups().size(); ++group) {
      for (const Entry& entry : entries_) {
        const std::string& option = entry.scheduler->option;
        set_group_value(optimizer->groups()[group].options, option,
                        group_value(optimizer->configuration(group), option));
      }
    }
  }
  applied_iter_ = -1;
  applied_update_ = 0;
  catch_up(runner, 0);
}

void ParamSchedulerHook::after_load_checkpoint(Runner& runner) {
  if (runner.checkpoint().optimizer.is_null()) applied_iter_ = -1;
}

void ParamSchedulerHook::before_train_iter(Runner& runner) {
  if (const auto entry = std::ranges::find_if(entries_, &Entry::is_by_update); entry != entries_.end())
    check_updates_(runner, entry->config.locate());
  catch_up(runner, runner.iter());
}

std::optional<SchedulerStep> ParamSchedulerHook::step_of(const Entry& entry, const Runner& runner, int64_t count) {
  const int64_t stride = entry.is_by_update ? runner.accumulation().steps : 1;
  const int64_t scale = entry.is_converted ? runner.epoch_length() / stride : 1;
  entry.config.require(!entry.is_converted || runner.epoch_length() % stride == 0, "by_update",
                       "needs epochs of whole updates with convert_to_iter_based; give the lengths in updates instead");
  const int64_t steps = entry.is_by_update ? runner.max_updates() : runner.max_iters();
  const auto length = static_cast<double>(entry.is_in_epochs ? runner.max_epochs() : steps);
  const auto begin = static_cast<int64_t>(entry.begin * static_cast<double>(scale));
  const auto end = static_cast<int64_t>(entry.end.value_or(length) * static_cast<double>(scale));
  if (count < begin || count >= end) return std::nullopt;
  return SchedulerStep{.step = count - begin, .steps = end - begin, .scale = scale};
}

void ParamSchedulerHook::apply(const Entry& entry, Runner& runner, SchedulerStep step, Change change) {
  const std::string& option = entry.scheduler->option;
  for (const auto& [name, optimizer] : runner.optimizers()) {
    step.groups = optimizer->groups().size();
    for (step.group = 0; step.group < step.groups; ++step.group) {
      Dict& options = optimizer->groups()[step.group].options;
      step.initial = group_value(optimizer->configuration(step.group), option);
      set_group_value(options, option, std::invoke(change, *entry.scheduler, group_value(options, option), step));
    }
  }
}

// Upstream steps after an iteration or epoch. Stepping before the next gives the same values, and lets every hook
// read the rate that an iteration has used.
void ParamSchedulerHook::catch_up(Runner& runner, int64_t iter) {
  const auto advance = [&](const Entry& entry, int64_t count) {
    if (const auto step = step_of(entry, runner, count)) apply(entry, runner, *step, &ParamScheduler::next);
  };
  while (applied_iter_ < iter) {
    const int64_t now = ++applied_iter_;
    // An earlier iteration is only met when the schedule is worked out again.
    const int64_t updates =
        now == runner.iter() ? runner.num_updates() : std::min(now / runner.accumulation().steps, runner.num_updates());
    for (const Entry& entry : entries_) {
      if (now > 0 && entry.is_by_update) {
        for (int64_t update = applied_update_ + 1; update <= updates; ++update) advance(entry, update);
      } else if (now == 0 || !entry.is_in_epochs || entry.is_converted) {
        advance(entry, now);
      }
    }
    applied_update_ = updates;
    if (now == 0 || !runner.is_epoch_based() || now % runner.epoch_length() != 0) continue;
    for (const Entry& entry : entries_) {
      if (entry.is_in_epochs && !entry.is_converted) advance(entry, now / runner.epoch_length());
    }
  }
}

void ParamSchedulerHook::after_val_epoch(Runner& runner) {
  const int64_t epochs =
      runner.is_epoch_based() ? runner.epoch() + (runner.is_emitting(Event::after_train_epoch) ? 1 : 0) : 0;
  for (const Entry& entry : entries_) {
    const std::optional<SchedulerStep> step = entry.is_converted ? std::nullopt : step_of(entry, runner, epochs);
    if (!step || !entry.scheduler->sees_plateau(runner.metrics())) continue;
    apply(entry, runner, *step, &ParamScheduler::after_plateau);
  }
}

}  // namespace hookline
