// From a config to a plan. Nothing here reads data or allocates a built-in model.

#include <random>

#include <ATen/Context.h>

#include <hookline/core/device.h>
#include <hookline/hooks/eval_hook.h>
#include <hookline/optim/grouping.h>
#include <hookline/recipe/dialects.h>
#include <hookline/recipe/plan.h>
#include <hookline/recipe/plugins.h>

namespace hookline {
namespace {

constexpr int kMaxWorkers = 1024;

void apply_log_level(const Config& config) {
  const OrderedMap<LogLevel> levels{
      {"INFO", LogLevel::info}, {"DEBUG", LogLevel::debug}, {"WARNING", LogLevel::warning}, {"ERROR", LogLevel::error}};
  set_log_level(levels.at(config.with_default("log_level", "INFO").choice("log_level", levels.keys())));
}

RunnerOptions read_runner_options(const Config& config) {
  const std::optional<int64_t> seed = config.get_optional<int64_t>("seed");
  config.require(seed.value_or(0) >= 0, "seed", "must not be negative");
  const std::string name = config.file().empty() ? "run" : config.file().stem().string();
  RunnerOptions options{.work_dir = config.get_optional<std::string>("work_dir").value_or("work_dirs/" + name),
                        .device = config.get_optional<std::string>("device").value_or("auto"),
                        .seed = seed ? *seed : std::random_device()() % (1U << 31U),
                        .channels_last = config.get_optional<bool>("channels_last")};
  config.require(!options.work_dir.empty(), "work_dir", "must name a folder");
  return options;
}

c10::Device check_device(const Config& config, const std::string& name, int local_rank) {
  try {
    return resolve_device(name, local_rank);
  } catch (const ConfigError& error) {
    throw ConfigError(concat(config.where("device"), ": ", error.what()));
  }
}

void explain_parallelism(const Config& config, const RecipeSpec& spec, bool is_launched, c10::Device device) {
  const bool is_sharded = spec.parallel.sharding != Sharding::none;
  if (is_sharded && !is_launched)
    log_info(config.where("model_wrapper_cfg"), ": shards nothing in one process; see --nproc");
  if (!is_launched || !device.is_cpu()) return;
  if (spec.asks_for_nccl) log_info(config.where("dist_params"), ": nccl needs GPUs, so this run on the CPU uses Gloo");
  if (spec.parallel.cpu_offload) log_warning(config.where("model_wrapper_cfg"), ": cpu_offload has no effect on a CPU");
}

std::vector<Phase> read_workflow(const Config& config) {
  std::vector<Phase> phases;
  for (const Config& entry :
       config.with_default("workflow", List{Value(List{"train", 1})}).get<std::vector<Config>>("workflow")) {
    const auto pair = entry.as<std::vector<Config>>();
    if (pair.size() != 2) entry.fail("expected a pair such as [\"train\", 1]; the workflow is a list of those");
    const auto mode = pair[0].as<std::string>();
    if (mode != "train" && mode != "val") pair[0].fail("unknown phase " + in_quotes(mode) + "; choose from train, val");
    if (pair[1].as<int64_t>() < 1) pair[1].fail("must be at least 1");
    phases.push_back({mode == "train" ? Mode::train : Mode::val, pair[1].as<int64_t>(), nullptr});
  }
  config.require(std::ranges::count(phases, Mode::train, &Phase::mode) > 0, "workflow", "needs a train phase");
  return phases;
}

std::shared_ptr<DeferredLoader> plan_loader(const DataSpec& spec, const Registries& registries) {
  const Config& config = spec.loader;
  const LoaderOptions defaults;
  const LoaderOptions options{.batch_size = config.get<int64_t>("batch_size"),
                              .workers = config.get("workers", defaults.workers),
                              .shuffle = config.get("shuffle", defaults.shuffle),
                              .drop_last = config.get("drop_last", defaults.drop_last),
                              .prefetch_factor = config.get("prefetch_factor", defaults.prefetch_factor),
                              .pin_memory = config.get("pin_memory", defaults.pin_memory)};
  config.require(options.batch_size >= 1, "batch_size", "must be at least 1");
  config.require(options.workers >= 0 && options.workers <= kMaxWorkers, "workers",
                 concat("must be from 0 to ", kMaxWorkers));
  config.require(options.prefetch_factor >= 1, "prefetch_factor", "must be at least 1");
  return std::make_shared<DeferredLoader>(registries.datasets.prepare(spec.dataset), options, spec.dataset.where());
}

/// The config as it was understood, with what is needed to repeat the run from any folder.
Value resolve(const Config& config, const std::vector<std::string>& plugins, uint64_t seed) {
  Dict resolved = config.peek().dict();
  if (!plugins.empty()) resolved.set("custom_imports", Dict{{"imports", List(plugins.begin(), plugins.end())}});
  resolved.set("seed", seed);
  return resolved;
}

}  // namespace

Recipe::Recipe(const Config& config, Registries& registries, const RecipeOptions& options)
    : plan_(std::make_unique<Plan>()) {
  Plan& plan = *plan_;
  plan.config = config;
  plan.membership = Membership::from_environment(options.launcher, read_port(config));
  const Membership member = plan.membership.value_or(Membership());
  apply_log_level(config);
  if (member.rank != 0) set_log_level(LogLevel::error);
  load_custom_imports(config, registries);
  plan.runner = read_runner_options(config);
  const c10::Device device = check_device(config, plan.runner.device, member.local_rank);
  const uint64_t seed = plan.runner.seed.value_or(0);
  at::manual_seed(seed);  // Now, since a plugin's model may draw its weights as soon as its options are read.
  plan.is_deterministic = config.get("deterministic", false);
  plan.benchmarks_cudnn = config.get("cudnn_benchmark", false);
  plan.load_from = config.get_optional<std::string>("load_from").value_or("");
  plan.resume_from = config.get_optional<std::string>("resume_from").value_or("");
  plan.auto_resumes = config.get("auto_resume", false);
  plan.workflow = read_workflow(config);

  const RecipeSpec spec =
      translate(config, {.mixed_precision = options.mixed_precision,
                         .evaluates = options.evaluates,
                         .has_val_phase = std::ranges::count(plan.workflow, Mode::val, &Phase::mode) > 0});
  plan.dialect = spec.dialect;
  plan.world = spec.world;
  plan.world.device = plan.runner.device;
  plan.runner.parallel = spec.parallel;
  explain_parallelism(config, spec, plan.membership.has_value(), device);
  plan.runner.length = *registries.runners.build(spec.runner);
  plan.model = registries.models.prepare(config.get<Config>("model"));

  for (const OptimizerSpec& entry : spec.optimizers) {
    const std::shared_ptr<Optimizer> optimizer = registries.optimizers.build(entry.optimizer);
    const auto grouping = entry.grouping ? registries.groupings.build(*entry.grouping, "constructor") : nullptr;
    if (grouping) grouping->check(optimizer->defaults());
    plan.optimizers.push_back({entry.name, entry.optimizer.where(), optimizer, grouping});
  }

  for (const HookSpec& entry : spec.hooks) {
    const std::optional<Config> priority = entry.hook.get_optional<Config>("priority");
    const std::optional<std::string> name = entry.hook.get_optional<std::string>("name");
    const std::string type = entry.id.empty() ? entry.hook.get<std::string>("type") : entry.id;
    const std::optional<Priority> level = priority ? std::optional(Priority::from(*priority)) : std::nullopt;
    plan.hooks.push_back({registries.hooks.prepare(entry.hook), level, name ? concat(type, ':', *name) : type});
  }

  const auto add_loader = [&](const DataSpec& data) {
    return plan.loaders.emplace_back(plan_loader(data, registries));
  };
  const std::shared_ptr<Loader> train_loader = add_loader(spec.train_data);
  const std::shared_ptr<Loader> val_loader = spec.val_data ? add_loader(*spec.val_data) : nullptr;
  for (Phase& phase : plan.workflow) phase.loader = phase.mode == Mode::train ? train_loader : val_loader;
  for (const EvalSpec& entry : spec.evaluations) {
    std::vector<std::shared_ptr<Metric>> metrics;
    metrics.reserve(entry.metrics.size());
    for (const Config& metric : entry.metrics) metrics.push_back(registries.metrics.build(metric));
    std::shared_ptr<Hook> hook = std::make_shared<EvalHook>(add_loader(entry.data), metrics, entry.hook);
    entry.hook.reject_unread("EvalHook");
    plan.hooks.push_back({[hook] { return hook; }, std::nullopt, "EvalHook"});
  }

  for (const auto& [key, nearest] : config.unread_keys()) {
    if (!nearest.empty()) log_warning(config.where(key), ": is not used; did you mean ", in_quotes(nearest), "?");
  }
  plan.runner.config = resolve(config, registries.context.plugins, seed);
}

Recipe::~Recipe() = default;

const std::string& Recipe::dialect() const { return plan_->dialect; }

}  // namespace hookline
