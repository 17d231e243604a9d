// From a config to a plan. Nothing here reads data or allocates a built-in model.

#include <random>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>

#include <hookline/core/config/notes.h>
#include <hookline/core/device.h>
#include <hookline/core/json.h>
#include <hookline/core/paths.h>
#include <hookline/formats/pth.h>
#include <hookline/hooks/eval_hook.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/grouping.h>
#include <hookline/recipe/dialects/upstream_options.h>
#include <hookline/recipe/host.h>
#include <hookline/recipe/plan.h>
#include <hookline/recipe/plugins.h>
#include <hookline/recipe/resolved_config.h>
#include <hookline/recipe/separate_metric.h>
#include <hookline/runner/checkpoint.h>
#include <hookline/runner/random_state.h>

namespace hookline {
namespace {

constexpr int kMaxWorkers = 1024;

void apply_log_level(const Config& config) {
  const OrderedMap<LogLevel> levels{
      {"INFO", LogLevel::info}, {"DEBUG", LogLevel::debug}, {"WARNING", LogLevel::warning}, {"ERROR", LogLevel::error}};
  set_log_level(levels.at(config.with_default("log_level", "INFO").choice("log_level", levels.keys())));
}

MicroBatch read_micro_batch(const Config& config) {
  const auto given = config.get<Value>("micro_batch", Value());
  if (given.is_null() || given == Value("auto")) return {.is_auto = !given.is_null()};
  config.require(given.is(Value::Kind::integer) && given.integer() >= 1 && given.integer() <= INT32_MAX, "micro_batch",
                 "must be \"auto\", or a number of samples of at least 1");
  return {.size = given.integer()};
}

/// Micro-batches are averaged.
void refuse_summed_losses(const Value& options, const Config& settings) {
  if (options.is(Value::Kind::list)) {
    for (const Value& item : options.list()) refuse_summed_losses(item, settings);
  } else if (options.is(Value::Kind::dict)) {
    settings.require(options.get("reduction") != Value("sum"), "micro_batch",
                     "needs losses that are means, and the model has one with reduction \"sum\"; make that \"mean\", "
                     "with the batch size as its loss_weight");
    for (const auto& [key, member] : options.dict()) refuse_summed_losses(member, settings);
  }
}

/// That of the newest checkpoint in `folder`, or else of `file`.
std::optional<uint64_t> seed_to_resume(const std::filesystem::path& folder, const std::filesystem::path& file) {
  std::vector<std::string> damaged;
  const std::vector<std::filesystem::path> found = list_checkpoints(folder, damaged);
  if (found.empty() && file.empty()) return std::nullopt;
  try {
    return read_pth(found.empty() ? file : found.front(), Tensors::skip)
        .at("hookline")
        .at("progress")
        .at("seed")
        .integer();
  } catch (const Error&) {
    return std::nullopt;  // The resume says what is wrong with it.
  }
}

RunnerOptions read_runner_options(const Config& config, const RecipeOptions& given) {
  const std::optional<int64_t> seed = config.get_optional<int64_t>("seed");
  config.require(seed.value_or(0) >= 0, "seed", "must not be negative");
  const uint64_t unchosen =
      given.is_embedded ? at::detail::getDefaultCPUGenerator().current_seed() : std::random_device()();
  const std::string name = config.file().empty() ? "run" : config.file().stem().string();
  RunnerOptions options{.work_dir = get_optional_path(config, "work_dir").value_or("work_dirs/" + name),
                        .device = config.get_optional<std::string>("device").value_or("auto"),
                        .seed = seed ? *seed : unchosen % (1U << 31U),
                        .channels_last = config.get_optional<bool>("channels_last"),
                        .keep_freed_memory = given.keep_freed_memory,
                        .micro_batch = read_micro_batch(config),
                        .restores_model = given.is_embedded};
  config.require(!options.work_dir.empty(), "work_dir", "must name a folder");
  return options;
}

c10::Device check_device(const Config& config, const std::string& name, int local_rank) {
  try {
    return resolve_device(name, local_rank);
  } catch (const ConfigError& error) {
    config.locate("device").fail(error.what());
  }
}

void explain_parallelism(const Config& config, const RecipeSpec& spec, bool is_launched, c10::Device device) {
  const bool is_sharded = spec.parallel.sharding != Sharding::none;
  if (is_sharded && !is_launched) config.locate("model_wrapper_cfg").note("shards nothing in one process; see --nproc");
  if (!is_launched || !device.is_cpu()) return;
  if (spec.asks_for_nccl) config.locate("dist_params").note("nccl needs GPUs, so this run on the CPU uses Gloo");
  if (spec.parallel.cpu_offload) config.locate("model_wrapper_cfg").warn("cpu_offload has no effect on a CPU");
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
  Builder<Dataset> dataset = registries.datasets.prepare(spec.dataset);
  const Config& config = spec.loader;
  const LoaderOptions defaults;
  LoaderOptions options{
      .batch_size = config.get<int64_t>("batch_size"),
      .workers = config.get("workers", defaults.workers),
      .shuffle = config.get("shuffle", defaults.shuffle),
      .drop_last = config.get("drop_last", defaults.drop_last),
      .prefetch_factor = config.get_optional<int>("prefetch_factor").value_or(defaults.prefetch_factor),
      .pin_memory = config.get("pin_memory", defaults.pin_memory),
      .endless = config.get("endless", defaults.endless),
      .repeats = config.get("repeats", defaults.repeats),
      .length_multiple = config.get("length_multiple", defaults.length_multiple)};
  options.seed = config.get_optional<uint32_t>("seed");
  if (const auto part = config.get_optional<Config>("sampler")) options.sampler = registries.samplers.build(*part);
  if (const auto part = config.get_optional<Config>("batch_sampler"))
    options.batch_sampler = registries.batch_samplers.build(*part);
  if (const auto part = config.get_optional<Config>("collate_fn"))
    options.collate_fn = registries.collate_fns.build(*part);
  if (options.sampler && config.has("shuffle") && options.shuffle)
    config.locate("shuffle").warn("has no effect, as the sampler decides the order");
  if (spec.owns_loader_keys) config.reject_unread("a loader");
  config.require(options.batch_size >= 1, "batch_size", "must be at least 1");
  config.require(options.workers >= 0 && options.workers <= kMaxWorkers, "workers",
                 concat("must be from 0 to ", kMaxWorkers));
  config.require(options.prefetch_factor >= 1, "prefetch_factor", "must be at least 1");
  for (const auto& [key, number] :
       {std::pair<const char*, int64_t>{"repeats", options.repeats}, {"length_multiple", options.length_multiple}})
    config.require(number >= 1, key, "must be at least 1");
  return std::make_shared<DeferredLoader>(std::move(dataset), options, spec.dataset.locate());
}

std::shared_ptr<Metric> read_metric(const Config& config, size_t datasets, const Registries& registries) {
  if (datasets == 0) return registries.metrics.build(config);
  std::vector<std::shared_ptr<StatefulMetric>> metrics;
  while (metrics.size() < datasets) {
    if (!metrics.emplace_back(std::dynamic_pointer_cast<StatefulMetric>(registries.metrics.build(config))))
      config.fail("only a StatefulMetric scores datasets apart; set separate_eval to false");
  }
  return std::make_shared<SeparateMetric>(metrics);
}

std::vector<std::shared_ptr<Metric>> read_metrics(const EvalSpec& spec, const Registries& registries) {
  std::vector<std::shared_ptr<Metric>> metrics;
  for (const Config& metric : spec.metrics)
    attempt([&] { metrics.push_back(read_metric(metric, spec.datasets, registries)); });
  return metrics;
}

/// A hook that is no OptimizerHook can only be taken at its name.
void require_mixed_precision(const Hook& hook, const Config& config) {
  const auto type = config.get<std::string>("type");
  const auto* ours = dynamic_cast<const OptimizerHook*>(&hook);
  config.require(
      ours != nullptr ? ours->has_mixed_precision() : contains(to_lower(type), "fp16") || contains(type, "AMP"), "type",
      "mixed precision was asked for, and this hook has no such form; derive it from OptimizerHook, and pass "
      "its config on to that constructor");
}

std::optional<double> read_base_batch_size(const Config& config) {
  const Config section = config.section("auto_scale_lr");
  const bool is_enabled = section.get("enable", false);
  const std::optional<double> size =
      is_enabled ? section.get<double>("base_batch_size") : section.get_optional<double>("base_batch_size");
  section.require(size.value_or(1) > 0, "base_batch_size", "must be above 0");
  section.reject_unread("auto_scale_lr");
  if (size && !is_enabled) section.locate().warn("has no effect, here or upstream, without --auto-scale-lr");
  return is_enabled ? size : std::nullopt;
}

}  // namespace

void Recipe::Plan::read_tests(const RecipeSpec& spec, const Registries& registries) {
  for (const EvalSpec& entry : spec.evaluations) {
    if (!entry.data) continue;
    attempt([&, &data = *entry.data] {
      tests.push_back({data, plan_loader(data, registries), read_metrics(entry, registries)});
      tests.back().loader->name_classes_for(tests.back().metrics);
    });
  }
}

void Recipe::Plan::read_components(const RecipeSpec& spec, const Registries& registries) {
  if (spec.runner) attempt([&, &length = *spec.runner] { runner.length = *registries.runners.build(length); });

  for (const OptimizerSpec& entry : spec.optimizers) {
    PlannedOptimizer planned{entry.name, entry.optimizer.locate()};
    attempt([&] { planned.optimizer = registries.optimizers.build(entry.optimizer); });
    attempt([&] {
      if (entry.grouping) planned.grouping = registries.groupings.build(*entry.grouping, "constructor");
      if (planned.grouping && planned.optimizer) planned.grouping->check(planned.optimizer->defaults());
    });
    optimizers.push_back(planned);
  }

  for (const HookSpec& entry : spec.hooks) {
    attempt([&] {
      const std::optional<Config> priority = entry.hook.get_optional<Config>("priority");
      const std::optional<std::string> name = entry.hook.get_optional<std::string>("name");
      const std::string type = entry.id.empty() ? entry.hook.get<std::string>("type") : entry.id;
      const Builder<Hook> hook = registries.hooks.prepare(entry.hook);
      if (entry.hook.peek().get("mixed_precision") == Value(true) && entry.id == "OptimizerHook")
        require_mixed_precision(*hook(), entry.hook);
      hooks.push_back({hook, priority ? std::optional(Priority::from(*priority)) : std::nullopt,
                       name ? concat(type, ':', *name) : type});
    });
  }

  const auto add_loader = [&](const std::optional<DataSpec>& data) {
    std::shared_ptr<DeferredLoader> loader;
    if (data) attempt([&, &wanted = *data] { loader = loaders.emplace_back(plan_loader(wanted, registries)); });
    return loader;
  };
  const std::shared_ptr<DeferredLoader> train_loader = add_loader(spec.train_data);
  const std::shared_ptr<Loader> val_loader = add_loader(spec.val_data);
  for (Phase& phase : workflow) phase.loader = phase.mode == Mode::train ? train_loader : val_loader;
  attempt([&] {
    const std::optional<double> base = read_base_batch_size(config);
    if (base && train_loader) batch_ratio = static_cast<double>(train_loader->batch_size()) / *base;
  });
  for (const EvalSpec& entry : spec.evaluations) {
    const std::vector<std::shared_ptr<Metric>> metrics = read_metrics(entry, registries);
    attempt([&] {
      const std::shared_ptr<DeferredLoader> loader = add_loader(entry.data);
      if (loader) loader->name_classes_for(metrics);
      std::shared_ptr<Hook> hook = std::make_shared<EvalHook>(loader, metrics, entry.hook);
      entry.hook.reject_unread("EvalHook");
      hooks.push_back({[hook] { return hook; }, entry.priority, "EvalHook"});
    });
  }
}

void Recipe::Plan::read(const Config& config, const Config& as_written, bool follows_toolbox, Registries& registries,
                        const RecipeOptions& options) {
  Plan& plan = *this;
  const ProblemList problems;
  attempt([&] {
    // Before the first warning, which every rank would repeat.
    if (Membership::from_environment(options.launcher).value_or(Membership()).rank != 0) set_log_level(LogLevel::error);
  });
  plan.dialect = detect_dialect(config);
  const UnreadKeyHandler knows_upstream(
      upstream_options_handler(registries.context.host != nullptr && !options.is_from_keywords));
  Config settings = plan.config = lift_settings(config, plan.dialect);
  attempt([&] { plan.membership = Membership::from_environment(options.launcher, read_port(settings)); });
  const Membership member = plan.membership.value_or(Membership());
  attempt([&] { apply_log_level(settings); });
  if (member.rank != 0) set_log_level(LogLevel::error);
  attempt([&] { load_custom_imports(settings, registries); });
  settings = plan.config = without_own_scopes(settings, plan.dialect, registries);
  attempt([&] {
    const bool asks = contains(to_json(settings.get<Value>("hosted", false)), "true");
    settings.require(!asks || (registries.context.host != nullptr && !options.is_from_keywords), "hosted",
                     "needs Python and a recipe; run it with python -m hookline or hookline.train");
  });
  c10::Device device = at::kCPU;
  attempt([&] {
    plan.runner = read_runner_options(settings, options);
    device = check_device(settings, plan.runner.device, member.local_rank);
  });
  attempt([&] {
    plan.load_from = get_optional_path(settings, "load_from").value_or("");
    plan.resume_from = get_optional_path(settings, "resume_from").value_or("");
    plan.auto_resumes = settings.get("auto_resume", false);
    // Python's constructors draw what no checkpoint has, such as the split of a dataset.
    if (registries.context.host != nullptr && (!options.is_embedded || follows_toolbox) && !settings.has("seed")) {
      if (const auto saved = seed_to_resume(plan.auto_resumes ? plan.runner.work_dir : "", plan.resume_from))
        plan.runner.seed = saved;
    }
  });
  const uint64_t seed = plan.runner.seed.value_or(0);
  plan.asked = options;
  if (Host* host = registries.context.host) plan.runner.generators = host->generators();
  // Now, since a plugin's model may draw its weights as soon as its options are read.
  if (!options.is_embedded || settings.has("seed")) RandomState{at::kCPU, plan.runner.generators}.seed(seed);
  attempt([&] {
    plan.is_deterministic = settings.get("deterministic", false);
    plan.benchmarks_cudnn =
        settings.get("cudnn_benchmark", options.is_embedded && at::globalContext().benchmarkCuDNN());
    plan.is_on_gpu = device.is_cuda();
    plan.allows_tf32 = settings.get_optional<bool>("allow_tf32");
    if (plan.allows_tf32 && !plan.is_on_gpu) settings.locate("allow_tf32").warn("has no effect on a CPU");
    plan.cpu_kernels = settings.choice("cpu_kernels", {"auto", "hookline", "libtorch"});
    if (plan.cpu_kernels != "auto" && plan.is_on_gpu) settings.locate("cpu_kernels").warn("has no effect on a GPU");
  });
  attempt([&] { plan.workflow = read_workflow(plan.dialect == "mmengine" ? settings.without("workflow") : settings); });

  TranslationOptions translation{.mixed_precision = options.mixed_precision,
                                 .has_val_phase = std::ranges::count(plan.workflow, Mode::val, &Phase::mode) > 0,
                                 .tests = options.tests,
                                 .follows_toolbox = follows_toolbox,
                                 .registries = &registries};
  attempt([&] { translation.evaluates = !settings.get("no_validate", false) && options.evaluates; });
  const RecipeSpec spec = translate(settings, plan.dialect, translation);
  plan.world = spec.world;
  plan.world.device = plan.runner.device;
  plan.runner.parallel = spec.parallel;
  plan.runner.parallel.compares_all_weights = registries.context.host != nullptr;  // Python code is fond of `.data`.
  explain_parallelism(settings, spec, plan.membership.has_value(), device);
  if (const auto [size, is_auto] = plan.runner.micro_batch; spec.model && (is_auto || size > 0))
    attempt([&] { refuse_summed_losses(spec.model->peek(), settings); });
  plan.registries = &registries;
  if (spec.model) plan.model = registries.models.prepare(*spec.model);
  options.tests ? plan.read_tests(spec, registries) : plan.read_components(spec, registries);

  for (const auto& [key, nearest] : settings.unread_keys()) {
    const std::string hint = nearest.empty() ? "" : concat("; did you mean ", in_quotes(nearest), "?");
    if (options.is_from_keywords && problems.messages().empty()) {
      attempt([&, &name = key] { config.locate(name).fail("is no keyword, or none that this run can use", hint); });
    } else if (!options.tests && !nearest.empty() && !key.ends_with("_pipeline")) {
      config.locate(key).warn("is not used", hint);
    }
  }
  warn_of_late_variables(config);
  if (!problems.messages().empty()) throw ConfigErrors(problems);
  plan.runner.config = resolve_config(as_written, spec, translation, seed);
}

Recipe::Recipe(const Config& config, Registries& registries, const RecipeOptions& options)
    : plan_(std::make_unique<Plan>()) {
  if (registries.context.host != nullptr && !options.is_from_keywords) {
    plan_ = Plan::read_with_host(config, registries, options);
  } else {
    plan_->read(config, config, /*follows_toolbox=*/false, registries, options);
  }
}

Recipe::~Recipe() = default;

const std::string& Recipe::dialect() const { return plan_->dialect; }
const std::vector<ComponentSource>& Recipe::components() const { return plan_->components; }

}  // namespace hookline
