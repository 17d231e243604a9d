// What `hookline check --build` prints.

#include <cstdlib>
#include <iomanip>

#include <hookline/core/json.h>
#include <hookline/core/model.h>
#include <hookline/core/scope_exit.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/hooks/param_scheduler_hook.h>
#include <hookline/hooks/schedule_hook.h>
#include <hookline/recipe/plan.h>

namespace hookline {
namespace {

namespace fs = std::filesystem;

struct NoModel final : Model {
  Losses loss(const Batch& /*batch*/) override { return {}; }
};

class NoData final : public Loader {
 public:
  explicit NoData(int64_t batches) : batches_(batches) {}

  int64_t size() const override { return batches_; }
  void start(const Pass& /*pass*/) override {}
  Batch next() override { return {}; }

 private:
  int64_t batches_;
};

/// Groups with the same options are shown as one, with those that differ from the optimizer's.
std::string describe_groups(const Optimizer& optimizer) {
  OrderedMap<std::vector<std::string>> names;
  for (const ParamGroup& group : optimizer.groups()) {
    std::string options = concat("lr ", group.lr());
    for (const auto& [key, value] : optimizer.defaults()) {
      if (key != "lr" && (key == "weight_decay" || group.options.at(key) != value))
        options += concat(", ", key, ' ', to_json(group.options.at(key)));
    }
    for (const ParamState& state : group.members) {
      names[state.parameter->value.requires_grad() ? options : "frozen"].push_back(state.parameter->name);
    }
  }
  std::string text;
  for (const auto& [options, members] : names) text += concat("  ", options, ": ", join(members), '\n');
  return text;
}

}  // namespace

void Recipe::trace_schedules(int64_t epoch_length, const std::function<void(Runner&)>& at_each_iteration) {
  const LogDiversion quiet([](LogLevel /*level*/, std::string_view /*message*/) {});
  Runner runner(std::make_shared<NoModel>(), {.length = plan_->runner.length, .device = "cpu"});
  for (const Plan::PlannedOptimizer& planned : plan_->optimizers) {
    std::vector<ParamGroup> groups = planned.optimizer->groups();
    if (groups.empty()) groups.push_back({.options = planned.optimizer->defaults()});
    for (ParamGroup& group : groups) group.members.clear();
    planned.optimizer->set_groups(groups);
    runner.add_optimizer(planned.optimizer, planned.name);
  }
  for (const auto& [build, priority, id] : plan_->hooks) {
    const std::shared_ptr<Hook> hook = build();
    if (std::dynamic_pointer_cast<ScheduleHook>(hook) || std::dynamic_pointer_cast<ParamSchedulerHook>(hook))
      runner.register_hook(hook, priority, id);
    if (const auto updater = std::dynamic_pointer_cast<OptimizerHook>(hook))
      runner.set_accumulation(updater->accumulation());
  }
  runner.on(Event::after_train_iter, Priority::NORMAL, [](Runner& now) {
    if (Hook::every_n_iters(now, now.accumulation().steps)) now.report_update({});
  });
  runner.on(Event::before_train_iter, Priority::LOWEST, at_each_iteration);
  runner.run(std::make_shared<NoData>(epoch_length));
}

std::string Recipe::describe() {
  // The real work folder may belong to a run in progress.
  std::string folder = fs::temp_directory_path() / "hookline-check-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    throw Error(folder + ": cannot be made; set TMPDIR to a folder that can be written");
  const ScopeExit remove_folder([&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  });
  RunnerOptions options = plan_->runner;
  options.work_dir = folder;
  const std::unique_ptr<Runner> runner = plan_->make_runner(options);
  plan_->equip(*runner);
  if (!plan_->load_from.empty()) runner->load_weights(plan_->load_from);
  if (plan_->resume_from.empty()) runner->load_pretrained();

  std::string text;
  for (const auto& [name, optimizer] : runner->optimizers()) {
    text += concat("Parameter groups", name.empty() ? "" : " of " + name, ":\n", describe_groups(*optimizer));
  }
  for (const Plan::PlannedHook& planned : plan_->hooks) {
    if (const auto hook = std::dynamic_pointer_cast<OptimizerHook>(planned.hook())) text += hook->describe_keys();
  }
  text += concat("Hooks run in this order:", runner->describe_hooks(), "\nThe learning rate of the first group:\n");
  int64_t stride = 1;
  int64_t next = 0;
  trace_schedules(plan_->loaders.front()->size(), [&](Runner& now) {
    if (now.iter() < next && !Hook::is_last_iter(now)) return;
    // Closer together at the start, where a warm-up is.
    constexpr int64_t kEvenSamples = 12;
    next += stride;
    stride = std::min(stride * 4, std::max<int64_t>(now.max_iters() / kEvenSamples, 1));
    text +=
        concat("  epoch ", std::setw(4), now.epoch() + 1, ", iteration ", std::setw(8), now.iter() + 1, ": ",
               std::scientific, std::setprecision(4), now.current_lr(now.optimizers().keys().front()).front(), '\n');
  });
  return text;
}

}  // namespace hookline
