// From a plan to a finished run, in the one order that works: model, parameter table, optimizers, hooks, resume.

#include <cstdlib>

#include <ATen/Context.h>

#include <hookline/core/model.h>
#include <hookline/hooks/signal_hook.h>
#include <hookline/models/cpu_kernels.h>
#include <hookline/models/kernels/aten_operators.h>
#include <hookline/optim/grouping.h>
#include <hookline/parallel/disk_offload.h>
#include <hookline/recipe/fingerprints.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plan.h>
#include <hookline/recipe/resolved_config.h>
#include <hookline/runner/rank_values.h>

namespace hookline {
namespace {

std::vector<Parameter*> parameters_of(Runner& runner, const std::string& child, const Location& place) {
  std::vector<Parameter*> parameters;
  for (Parameter& parameter : runner.parameters()) {
    if (child.empty() || parameter.name == child || parameter.name.starts_with(child + "."))
      parameters.push_back(&parameter);
  }
  if (!parameters.empty()) return parameters;
  if (child.empty()) place.fail("the model has no parameters to train");
  place.fail("the model has no part of this name with parameters; ",
             suggest(child, runner.model().named_children().keys()));
}

}  // namespace

void Recipe::Plan::in_world(const std::function<void(const RunnerOptions&)>& work) const {
  RunnerOptions options = runner;
  options.world = membership ? std::make_shared<World>(*membership, world) : std::make_shared<World>();
  try {
    require_same(*options.world, Dict{{"seed", config.peek().get("seed")}}, "config");
    Host* host = registries->context.host;
    const std::shared_ptr<void> joined = host != nullptr ? host->join(*options.world) : nullptr;
    work(options);
  } catch (...) {
    std::rethrow_exception(options.world->report_failure(std::current_exception()));
  }
}

int Recipe::train(const std::function<void(Runner&)>& prepare) {
  int status = 0;
  plan_->in_world([&](const RunnerOptions& options) { status = run(options, prepare); });
  return status;
}

void Recipe::Plan::choose_algorithms() const {
  at::Context& context = at::globalContext();
  set_cpu_kernels_enabled(cpu_kernels != "libtorch");
  register_cpu_kernels(cpu_kernels == "hookline");
  context.setBenchmarkCuDNN(benchmarks_cudnn && !is_deterministic);
  if (allows_tf32 && is_on_gpu) {
    context.setAllowTF32CuDNN(*allows_tf32);
    context.setAllowTF32CuBLAS(*allows_tf32);
  }
  if (!is_deterministic) return;
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);
  context.setDeterministicCuDNN(true);
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);
  context.setDeterministicFillUninitializedMemory(false);
  if (!is_on_gpu) return;
  // The fused attention kernels sum their gradients with atomics unless every other such operator is refused.
  context.setSDPUseFlash(false);
  context.setSDPUseMemEfficient(false);
  context.setSDPUseCuDNN(false);
}

std::unique_ptr<Runner> Recipe::Plan::make_runner(const RunnerOptions& options) const {
  choose_algorithms();
  std::optional<DiskOffload> offload;
  if (options.world && options.world->is_launched() && options.parallel.sharding != Sharding::none) offload.emplace();
  std::shared_ptr<Model> built = model();
  offload.reset();
  return std::make_unique<Runner>(std::move(built), options);
}

std::unique_ptr<Runner> Recipe::Plan::make_test_runner(std::shared_ptr<World> job) const {
  if (tests.empty()) throw Error("this recipe was read for training; set RecipeOptions::tests");
  RunnerOptions options = runner;
  options.work_dir.clear();
  options.world = std::move(job);
  return make_runner(options);
}

void Recipe::Plan::equip(Runner& built) const {
  if (loaders.empty()) throw Error("this recipe was read for testing; read it again without RecipeOptions::tests");
  for (const std::shared_ptr<DeferredLoader>& loader : loaders) loader->open(built, loaders.front()->class_names());
  if (const std::vector<std::string>& names = loaders.front()->class_names(); !names.empty())
    built.set_meta("CLASSES", List(names.begin(), names.end()));
  if (const List& palette = loaders.front()->palette(); !palette.empty()) built.set_meta("PALETTE", palette);

  const double lr_factor = batch_ratio ? *batch_ratio * built.world_size() : 1;
  if (batch_ratio) log_info("auto_scale_lr multiplies every learning rate by ", lr_factor);
  for (const auto& [name, place, optimizer, grouping] : optimizers) {
    const std::vector<Parameter*> parameters = parameters_of(built, name, place);
    ParamGroup all{.options = optimizer->defaults()};
    for (Parameter* parameter : parameters) all.members.push_back({parameter});
    std::vector<ParamGroup> groups = optimizer->own_groups(built.parameters());
    if (grouping && !groups.empty()) place.fail("has its groups already; remove the constructor and its options");
    if (groups.empty()) groups = grouping ? grouping->split(parameters, all.options, built.model()) : std::vector{all};
    for (ParamGroup& group : groups) group.set_lr(group.lr() * lr_factor);
    optimizer->set_groups(std::move(groups));
    built.add_optimizer(optimizer, name);
  }
  for (const auto& [hook, priority, id] : hooks) built.register_hook(hook(), priority, id);
}

int Recipe::run(const RunnerOptions& options, const std::function<void(Runner&)>& prepare) const {
  const Plan& plan = *plan_;
  // Declared first, so that signals stay caught until the runner has finished writing.
  const auto signals = std::make_shared<SignalHook>(plan.asked.is_embedded);
  const std::unique_ptr<Runner> built = plan.make_runner(options);
  Runner& runner = *built;
  std::shared_ptr<void> attached;
  try {
    plan.equip(runner);
    add_fingerprints(runner, plan.loaders, plan.registries->context.plugins);
    runner.register_hook(signals);
    if (!plan.asked.is_from_keywords && !runner.work_dir().empty())
      runner.register_hook(std::make_shared<ResolvedConfigHook>(plan.config));
    Host* host = plan.registries->context.host;
    attached = host != nullptr ? host->attach(runner, plan.loaders.front()->size()) : nullptr;
    if (prepare) prepare(runner);

    const bool has_resumed = plan.auto_resumes && runner.auto_resume();
    if (!has_resumed && !plan.resume_from.empty()) {
      runner.resume(plan.resume_from);
    } else if (!has_resumed && !plan.load_from.empty()) {
      runner.load_weights(plan.load_from);
    }
    runner.run(plan.workflow);
  } catch (...) {
    runner.report_failed_start(std::current_exception());
    throw;
  }
  return signals->exit_status();
}

}  // namespace hookline
