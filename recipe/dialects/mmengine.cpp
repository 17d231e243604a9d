// mmengine's sections, which take the place of the ones that mmcv and EasyCV share.

#include <hookline/core/log.h>
#include <hookline/core/paths.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

void warn_of_older_sections(const Config& config) {
  for (const char* key :
       {"lr_config", "momentum_config", "optimizer_config", "fp16", "runner", "total_epochs", "workflow", "evaluation",
        "eval_pipelines", "checkpoint_config", "log_config", "ema", "data"}) {
    ignore_option(config, key, "has no effect in an mmengine recipe, here or upstream");
  }
  // Recipes often keep their optimizer in a variable of this name, which an override then misses.
  const Value all = config.peek();
  if (all.get("optimizer") != all.get("optim_wrapper").get("optimizer")) {
    ignore_option(config, "optimizer",
                  "has no effect in an mmengine recipe, here or upstream; set optim_wrapper.optimizer");
  }
  ignore_option(config, "activation_checkpointing", "has no effect; set with_cp in the backbone");
  ignore_option(config, "efficient_conv_bn_eval", "has no effect; it would save memory, and change no result");
  if (all.get("launcher") != Value("none"))
    ignore_option(config, "launcher", "has no effect; use --launcher or --nproc");
}

Config translate_grouping(const Config& wrapper) {
  const bool decays_layers =
      wrapper.with_default("constructor", "DefaultOptimWrapperConstructor")
          .choice("constructor", {"DefaultOptimWrapperConstructor", "LearningRateDecayOptimWrapperConstructor"})
          .starts_with("LearningRate");
  Config rules = wrapper.section("paramwise_cfg");
  constexpr const char* kNotRead = "has no effect with this constructor, here or upstream";
  for (const char* key :
       decays_layers ? std::vector{"bias_lr_mult", "dwconv_decay_mult"} : std::vector{"layer_decay_rate"}) {
    rules = ignore_option(rules, key, kNotRead);
  }
  Config custom = rules.section("custom_keys");
  for (const std::string& key : decays_layers ? custom.keys() : std::vector<std::string>{}) {
    custom = custom.with(key, ignore_option(custom.section(key), "lr_mult", kNotRead));
    rules = rules.with("custom_keys", custom);
  }
  return rules;
}

void translate_optimizer(const Config& wrapper, const Registries& registries, RecipeSpec& spec) {
  OptimizerSpec entry{.optimizer = wrapper.get<Config>("optimizer")};
  const auto [rest, grouping] = split_off(wrapper, {"constructor", "paramwise_cfg"});
  const Value constructor = grouping.peek().get("constructor");
  if (constructor.is(Value::Kind::text) && registries.groupings.contains(constructor.text())) {
    entry.grouping = grouping;
  } else if (const Config rules = translate_grouping(grouping); !rules.keys().empty()) {
    entry.grouping = grouping.with("constructor", Config::from("DefaultOptimizerConstructor"))
                         .with("paramwise_cfg", rules.with_default("unset_falls_through", true));
  }
  spec.optimizers.push_back(entry);
}

Config translate_optimizer_hook(const Config& wrapper, bool wants_mixed_precision, const Registries& registries) {
  const bool is_own = names_one_of(wrapper, registries.hooks);
  const bool is_amp = !is_own && wrapper.choice("type", {"OptimWrapper", "AmpOptimWrapper"}) == "AmpOptimWrapper";
  Config hook = wrapper.without("optimizer").without("constructor").without("paramwise_cfg");
  hook = renamed(renamed(hook, "accumulative_counts", "update_interval"), "clip_grad", "grad_clip");
  hook = ignore_option(hook, "use_fsdp", "has no effect; the loss scaler works under FSDP as it is");
  if (!is_own) hook = retyped(hook, is_amp || wants_mixed_precision ? "AMPFP16OptimizerHook" : "OptimizerHook");
  if (is_own && wants_mixed_precision) hook = with_mixed_precision(hook);
  // The update comes before every other hook's after_train_iter.
  return hook.with_default("flush_last_window", true).with_default("priority", "HIGHEST");
}

struct Loop {
  bool by_epoch = true;
  Config evaluation;
};

Loop translate_loop(const Config& config, RecipeSpec& spec) {
  const auto section = config.get<Config>("train_cfg");
  const bool is_typed = section.has("type");
  const bool has_epochs =
      section.choice("type", {"EpochBasedTrainLoop", "IterBasedTrainLoop"}) == "EpochBasedTrainLoop";
  const bool by_epoch = section.get("by_epoch", is_typed ? has_epochs : !section.has("max_iters"));
  section.require(!is_typed || by_epoch == has_epochs, "by_epoch", "contradicts the type; remove it");
  const int64_t interval = section.get("val_interval", by_epoch ? 1 : 1000);
  const int64_t begin = section.get("val_begin", 1);
  section.require(interval >= 1, "val_interval", "must be at least 1");
  List changes;
  for (const auto& pair : section.get<std::vector<std::vector<int64_t>>>("dynamic_intervals", {})) {
    section.require(pair.size() == 2 && pair[0] >= 0 && pair[1] >= 1, "dynamic_intervals",
                    "must be pairs of a count and an interval of at least 1, such as [[280, 1]]");
    changes.emplace_back(List{pair[0] - 1, pair[1]});  // mmengine looks one ahead.
  }
  spec.runner =
      section.without("by_epoch").with("type", Config::from(by_epoch ? "EpochBasedRunner" : "IterBasedRunner"));
  // Validation follows every hook's event, at the multiples of the interval and at the end.
  return {by_epoch,
          Config{{"interval", interval}, {"val_begin", begin}, {"dynamic_intervals", changes}, {"at_end", true}}};
}

/// The loader's options for one of mmengine's own samplers.
Config with_builtin_sampler(const Config& rest, const Config& sampler, bool is_training) {
  const std::string type = sampler.choice("type", {"DefaultSampler", "InfiniteSampler", "RepeatAugSampler"});
  sampler.require(is_training || type == "DefaultSampler", "type", "is for training only; use DefaultSampler");
  // An evaluation never counts the padding.
  if (!sampler.get("round_up", true) && is_training)
    sampler.locate("round_up").warn("has no effect; the ranks must have as many batches");
  Config loader = ignore_option(rest, "shuffle", "has no effect; set it in the sampler")
                      .with("shuffle", Config::from(sampler.get("shuffle", true)))
                      .with("endless", Config::from(type == "InfiniteSampler"));
  if (type == "RepeatAugSampler")
    loader = loader.with("repeats", sampler.with_default("num_repeats", 3).get<Config>("num_repeats"));
  if (const auto seed = sampler.get_optional<Config>("seed")) loader = loader.with("seed", *seed);
  sampler.reject_unread("a sampler");
  return loader;
}

DataSpec translate_loader(const Config& section, bool is_training, const RecipeSpec& spec) {
  const Registries& registries = *spec.registries;
  const auto [rest, parts] = split_off(section, {"dataset", "sampler", "collate_fn"});
  const Config sampler = parts.section("sampler");
  Config loader = names_one_of(sampler, registries.samplers) ? rest.with("sampler", sampler)
                                                             : with_builtin_sampler(rest, sampler, is_training);
  const Config collate =
      spec.segments ? parts.section("collate_fn").with_default("type", "pseudo_collate") : parts.section("collate_fn");
  if (names_one_of(collate, registries.collate_fns)) {
    loader = loader.with("collate_fn", collate);
  } else {
    collate.choice("type", {"default_collate", "pseudo_collate"});
    collate.reject_unread("collate_fn");
  }
  loader = ignore_option(renamed(loader, "num_workers", "workers"), "persistent_workers", kWorkersAreThreads);
  return {translate_dataset(parts.get<Config>("dataset"), spec, !is_training), loader, /*owns_loader_keys=*/true};
}

/// Under upstream's names for its scores.
std::vector<Config> translate_metric(const Config& theirs, const RecipeSpec& spec) {
  const std::string type = type_named_in(theirs);
  const auto with_prefix = [&](const Config& metric, const std::string& usual, const char* rest = "") {
    const std::string prefix = metric.get_optional<std::string>("prefix").value_or(usual);
    return metric.with("prefix", Config::from(concat(prefix, prefix.empty() ? "" : "/", rest)));
  };
  if (type == "Accuracy")
    return for_each_threshold(
        with_prefix(with_default_threshold(theirs, spec).with_default("topk", 1), "accuracy", "top"),
        /*is_one_several=*/false);
  if (type == "SingleLabelMetric")
    return for_each_threshold(with_prefix(with_default_threshold(theirs, spec), "single-label"),
                              /*is_one_several=*/false);
  if (!spec.registries->metrics.is_builtin(type)) return {theirs};
  if (type != "MultiLabelMetric")
    return {with_prefix(theirs, type == "AveragePrecision"  ? "multi-label"
                                : type == "ConfusionMatrix" ? "confusion_matrix"
                                                            : "")};
  const std::optional<double> threshold = theirs.get_optional<double>("thr");
  const std::optional<int64_t> most = theirs.get_optional<int64_t>("topk");
  const std::string suffix = threshold && *threshold != 0.5 ? "_thr-" + format_fixed(*threshold, 2)
                             : !threshold && most           ? concat("_top", *most)
                                                            : "";
  return {with_prefix(theirs, "multi-label").with_default("suffix", suffix)};
}

/// A metric, a list of them, or an Evaluator with those as its `metrics`.
std::vector<Config> translate_metrics(const Config& evaluator, const RecipeSpec& spec) {
  const bool is_wrapped = !evaluator.peek().get("metrics").is_null() &&
                          (type_named_in(evaluator).empty() || type_named_in(evaluator) == "Evaluator");
  if (is_wrapped) {
    evaluator.choice("type", {"Evaluator"});
    evaluator.without("metrics").reject_unread("Evaluator");
  }
  std::vector<Config> metrics;
  for (const Config& metric :
       is_wrapped ? evaluator.get<std::vector<Config>>("metrics") : evaluator.as<std::vector<Config>>())
    std::ranges::copy(translate_metric(metric, spec), std::back_inserter(metrics));
  return metrics;
}

void translate_validation(const Config& config, const Loop& loop, RecipeSpec& spec) {
  config.section("val_cfg").attempt([&] {
    const Config section = config.section("val_cfg");
    section.choice("type", {"ValLoop"});
    ignore_option(section, "fp16", "has no effect; validation has the precision of training").reject_unread("val_cfg");
  });
  EvalSpec evaluation{.hook = loop.evaluation, .priority = Priority::LOWEST};
  attempt([&] { evaluation.data = translate_loader(config.get<Config>("val_dataloader"), false, spec); });
  attempt([&] { evaluation.metrics = translate_metrics(config.get<Config>("val_evaluator"), spec); });
  spec.evaluations.push_back(evaluation);
}

void add_checkpoint_hook(const Config& section, const Loop& loop, RecipeSpec& spec) {
  Config hook = take_save_best(section, spec).with_default("type", "CheckpointHook");
  if (!loop.by_epoch && hook.get("by_epoch", true)) {
    hook = ignore_option(hook, "interval", "counts epochs, of which this run has none; set by_epoch to false");
  } else {
    hook = hook.with_default("interval", section.peek().dict().empty() ? 1 : -1).with_default("by_epoch", true);
  }
  spec.hooks.push_back({hook.with_default("priority", "VERY_LOW")});
}

void add_loggers(const Config& config, const Config& section, const Loop& loop, RecipeSpec& spec) {
  section.choice("type", {"LoggerHook"});
  Config shared = section.without("type").with_default("dialect", "mmengine").with_default("priority", "BELOW_NORMAL");
  for (const char* key : {"log_metric_by_epoch", "interval_exp_name"}) {
    shared = ignore_option(shared, key, "has no effect; the log has mmcv's format");
  }
  const Config processor = config.section("log_processor");
  processor.choice("type", {"LogProcessor"});
  // A run of iterations is one epoch there, so its lines count the run's iterations either way.
  if (processor.get_optional<bool>("by_epoch").has_value() && loop.by_epoch)
    shared = shared.with("by_epoch", processor.get<Config>("by_epoch"));
  for (const std::string& key : processor.unread_keys().keys()) {
    ignore_option(processor, key, "has no effect; each line of the log has the averages since the last");
  }
  spec.hooks.push_back({shared.with("type", Config::from("TextLoggerHook"))});

  for (const std::string& key : config.section("visualizer").keys()) {
    if (key == "type" || key == "name" || key == "vis_backends") continue;
    ignore_option(config.section("visualizer"), key, "has no effect; pictures are not drawn");
  }
  for (const Config& backend : config.section("visualizer").get<std::vector<Config>>("vis_backends", {})) {
    backend.attempt([&] {
      const std::string type = backend.choice("type", {"LocalVisBackend", "TensorboardVisBackend", "MLflowVisBackend"});
      if (type == "LocalVisBackend") return backend.reject_unread(type);
      Config logger = type == "MLflowVisBackend" ? backend : renamed(backend, "save_dir", "log_dir");
      for (const std::string& key : shared.keys()) logger = logger.with(key, shared.unread(key));
      spec.hooks.push_back({logger.with(
          "type", Config::from(type == "MLflowVisBackend" ? "MlflowLoggerHook" : "TensorboardLoggerHook"))});
    });
  }
}

void translate_default_hooks(const Config& config, const Loop& loop, RecipeSpec& spec) {
  const Config hooks = config.section("default_hooks");
  if (!is_switched_off(hooks, "timer"))
    spec.hooks.push_back(
        {hooks.section("timer").with_default("type", "IterTimerHook").with_default("priority", "NORMAL")});
  if (!is_switched_off(hooks, "logger")) attempt([&] { add_loggers(config, hooks.section("logger"), loop, spec); });
  if (!is_switched_off(hooks, "checkpoint"))
    attempt([&] { add_checkpoint_hook(hooks.section("checkpoint"), loop, spec); });
  // The runner does the work of these itself.
  for (const auto& [key, type] : OrderedMap<std::string>{{"param_scheduler", "ParamSchedulerHook"},
                                                         {"sampler_seed", "DistSamplerSeedHook"},
                                                         {"runtime_info", "RuntimeInfoHook"}}) {
    attempt([&, &name = key, &only = type] {
      hooks.require(!is_switched_off(hooks, name), name, "cannot be switched off; remove this");
      hooks.section(name).choice("type", {only});
      hooks.section(name).reject_unread(only);
    });
  }
  for (const std::string& key : hooks.unread_keys().keys()) {
    if (hooks.has(key)) add_custom_hook(hooks.get<Config>(key), spec);
  }
}

/// What would make mmengine's test measure something else than ours.
void warn_of_other_tests(const Config& config) {
  const Config loop = config.section("test_cfg");
  for (const std::string& key : loop.keys()) {
    const Value value = loop.peek().get(key);
    if (value != Value("TestLoop") && value != Value(false))
      ignore_option(loop, key, "has no effect; a test is one pass over the data, in fp32");
  }
  for (const Config& hook : config.get<std::vector<Config>>("custom_hooks", {})) {
    if (hook.peek().get("evaluate_on_ema") == Value(false))
      hook.locate("evaluate_on_ema").warn("has no effect on a test, which measures the average");
  }
}

/// mmengine never reads `resume_from`, so recipes have stale ones left over from mmcv. Our flags set that key too.
Config without_stale_resume_from(const Config& config) {
  const std::optional<std::string> checkpoint = get_optional_path(config, "resume_from");
  if (!checkpoint || config.get<Config>("resume_from").file().empty()) return config;
  std::error_code problem;
  if (!std::filesystem::exists(*checkpoint, problem) && !problem) {
    return ignore_option(config, "resume_from",
                         "has no effect, as there is no such file, and mmengine never reads this key; to resume, use "
                         "--resume [FILE]");
  }
  config.locate("resume_from")
      .warn("takes effect here, though mmengine never reads this key; remove it to run as mmengine would");
  return config;
}

}  // namespace

Config lift_mmengine_settings(const Config& config) {
  Config lifted = config;
  // mmengine never reads a seed at the top, so commands that work there may have anything in it.
  if (config.peek().get("seed").is(Value::Kind::text))
    lifted = ignore_option(config, "seed",
                           "is no number, and has no effect here or upstream; use --seed N and --deterministic");
  const auto lift = [&](const Config& section, const char* theirs, const char* ours) {
    const std::optional<Config> option = section.get_optional<Config>(theirs);
    if (!option) return;
    if (!lifted.has(ours)) {
      lifted = lifted.with(ours, *option);
    } else if (const Config own = lifted.unread(ours); !own.file().empty() && own.peek() != option->peek()) {
      own.locate().note("wins over ", theirs, " in mmengine's own section, though mmengine never reads it");
    }
  };
  const Config randomness = config.section("randomness");
  lift(randomness, "seed", "seed");
  lift(randomness, "deterministic", "deterministic");
  lift(randomness, "diff_rank_seed", "diff_seed");
  randomness.reject_unread("randomness");

  const Config environment = config.section("env_cfg");
  lift(environment, "cudnn_benchmark", "cudnn_benchmark");
  lift(environment, "dist_cfg", "dist_params");
  if (config.has("dist_params")) ignore_option(environment, "dist_cfg", "has no effect, as dist_params is set");
  for (const char* key : {"mp_cfg", "resource_limit"}) ignore_option(environment, key, kWorkersAreThreads);
  environment.without("dist_cfg").reject_unread("env_cfg");

  lifted = without_stale_resume_from(lifted);
  if (!config.get("resume", false) || lifted.has("resume_from")) return lifted;
  // A false that is left over in the file does not undo `resume`.
  if (config.has("auto_resume") && (config.get<bool>("auto_resume") || config.unread("auto_resume").file().empty()))
    return lifted;
  if (config.has("load_from")) return lifted.with("resume_from", config.get<Config>("load_from"));
  return lifted.with("auto_resume", Config::from(true));
}

void translate_mmengine(const Config& config, const TranslationOptions& options, RecipeSpec& spec) {
  warn_of_older_sections(config);
  Loop loop;
  attempt([&] { loop = translate_loop(config, spec); });
  attempt([&] { translate_optimizer(config.get<Config>("optim_wrapper"), *options.registries, spec); });
  attempt([&] {
    spec.hooks.push_back(
        {translate_optimizer_hook(config.get<Config>("optim_wrapper"), options.mixed_precision, *spec.registries),
         "OptimizerHook"});
  });
  if (const std::optional<Config> schedulers = config.get_optional<Config>("param_scheduler")) {
    spec.hooks.push_back({Config{{"type", "ParamSchedulerHook"}}.with("schedulers", *schedulers)});
  }
  attempt([&] { translate_default_hooks(config, loop, spec); });
  attempt([&] { spec.train_data = translate_loader(config.get<Config>("train_dataloader"), true, spec); });
  if (options.evaluates && config.has("val_dataloader")) attempt([&] { translate_validation(config, loop, spec); });
}

void translate_mmengine_test(const Config& config, RecipeSpec& spec) {
  const auto part = [&](const char* name) {
    return concat(config.has(concat("test_", name)) || !config.has(concat("val_", name)) ? "test_" : "val_", name);
  };
  EvalSpec evaluation{.data = translate_loader(config.get<Config>(part("dataloader")), false, spec)};
  const std::string evaluator = part("evaluator");
  evaluation.metrics = translate_metrics(
      config.with_default(evaluator, Dict{{"type", spec.segments ? "IoUMetric" : "Accuracy"}}).get<Config>(evaluator),
      spec);
  for (Config& metric : evaluation.metrics) {
    // A test has no log for the table of the classes.
    if (type_named_in(metric) == "IoUMetric" && !is_the_users(metric, spec.registries->metrics))
      metric = metric.with_default("classwise", true);
  }
  spec.evaluations.push_back(evaluation);
  warn_of_other_tests(config);
}

}  // namespace hookline
