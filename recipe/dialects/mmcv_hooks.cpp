// The sections of a config that become hooks.

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

Config translate_optimizer_hook(const Config& config, bool wants_mixed_precision) {
  Config hook = config.section("optimizer_config");
  const auto type = hook.get_optional<std::string>("type").value_or("OptimizerHook");
  hook.get_optional<bool>("mixed_precision");  // A resolved config has it for any hook of the user's.
  const bool has_fp16_key = config.has("fp16");
  if (!wants_mixed_precision && !has_fp16_key) {
    for (const char* key : {"loss_scale", "opt_level"}) {
      hook.require(type != "OptimizerHook" || hook.has("mixed_precision") || !hook.has(key), key,
                   "unknown option of OptimizerHook; add --fp16, or set type to AMPFP16OptimizerHook");
    }
    return hook.with_default("type", type);
  }

  const Config fp16 = config.section("fp16");
  for (const std::string& key : fp16.keys()) {
    fp16.require(!hook.has(key), key, "is set in optimizer_config too; keep one of them");
    hook = hook.with(key, fp16.unread(key));
  }
  if (type == "OptimizerHook") {
    return hook.with("type", Config::from(has_fp16_key ? "Fp16OptimizerHook" : "AMPFP16OptimizerHook"));
  }
  if (type == "GradientCumulativeOptimizerHook")
    return hook.with("type", Config::from("GradientCumulativeFp16OptimizerHook"));
  return with_mixed_precision(hook);
}

void add_loggers(const Config& config, RecipeSpec& spec) {
  constexpr int kDefaultInterval = 50;
  const Config section = config.section("log_config");
  const Config defaults =
      section.with_default("interval", kDefaultInterval).with_default("hooks", List{Dict{{"type", "TextLoggerHook"}}});
  defaults.require(defaults.get<int64_t>("interval") >= 1, "interval", "must be at least 1");
  std::vector<std::string> shared{"interval"};
  for (const char* key : {"by_epoch", "ignore_last"}) {
    if (!section.get_optional<bool>(key)) continue;
    shared.emplace_back(key);
    if (spec.follows_toolbox) section.locate(key).note("takes effect here, though mmcv reads it only in a hook");
  }
  for (Config logger : defaults.get<std::vector<Config>>("hooks")) {
    for (const std::string& key : shared) {
      if (!logger.has(key)) logger = logger.with(key, defaults.get<Config>(key));
    }
    if (spec.dialect == "easycv") logger = logger.with_default("largest_lr", true);
    if (logger.peek().get("type") == Value("TensorboardLoggerHookV2")) {
      logger.locate("type").note("logs numbers, and no pictures");
      logger = logger.with("type", Config::from("TensorboardLoggerHook"));
    }
    spec.hooks.push_back({logger});
  }
  section.without("hooks").reject_unread("log_config");
}

/// The average has another formula in each dialect, and the trained weights another place in a checkpoint.
Config translate_ema(const Config& hook, const std::string& dialect) {
  if (dialect == "mmcv") {
    hook.require(!hook.get_optional<std::string>("resume_from"), "resume_from",
                 "a resume restores the average; set the top-level key instead");
    return hook;
  }
  if (dialect == "easycv") {
    return ignore_option(hook, "copy_model_attr", "has no effect, here or upstream")
        .with_default("rule", "ramp")
        .with_default("live_weights", "hook_state")
        .with_default("update_buffers", true);
  }
  const OrderedMap<const char*> rules{{"ExponentialMovingAverage", "constant"},
                                      {"MomentumAnnealingEMA", "annealing"},
                                      {"StochasticWeightAverage", "uniform"}};
  hook.require(!hook.get("evaluate_on_origin", false) || !hook.get("evaluate_on_ema", true), "evaluate_on_origin",
               "one set of weights is evaluated; remove this, or set evaluate_on_ema to false");
  const Config rest =
      ignore_option(ignore_option(hook, "device", "has no effect; the average stays beside the weights"), "strict_load",
                    "has no effect; a resume is always strict");
  return rest.with_default("rule", rules.at(hook.choice("ema_type", rules.keys())))
      .with_default("live_weights", "ema_state_dict");
}

/// mmcv's IterBasedRunner begins no epochs, and makes iterations the default unit of lr_config alone.
bool waits_for_an_epoch(const Config& schedule, bool is_momentum) {
  const Value policy = schedule.peek().get("policy");
  const std::string name = policy.is(Value::Kind::text) ? to_lower(policy.text()) : "";
  if (name == "cyclic" || name == "onecycle") return false;
  return schedule.get_optional<bool>("by_epoch").value_or(is_momentum);
}

void add_schedule(const Config& config, const std::string& key, const char* type, RecipeSpec& spec) {
  if (!config.get_optional<Config>(key)) return;
  const Config schedule = config.section(key).with_default("type", type);
  if (has_iter_based_runner(spec) && waits_for_an_epoch(schedule, key == "momentum_config")) {
    if (spec.follows_toolbox && spec.dialect == "mmcv") {
      ignore_option(config, key,
                    "counts epochs, so it has no effect under an IterBasedRunner, here or upstream; set its by_epoch "
                    "to false, and give its steps in iterations");
      return;
    }
    schedule.locate().note("takes effect here, though mmcv's IterBasedRunner needs by_epoch to be false");
  }
  spec.hooks.push_back({schedule});
}

/// mmcv's CheckpointHook writes at once, so it misses what later hooks do to the model.
void note_order_of_precise_bn(const Config& hook) {
  const std::optional<Config> priority = hook.get_optional<Config>("priority");
  if (priority && Priority::from(*priority).value() < Priority::NORMAL) return;
  hook.locate("priority").note("checkpoints have the precise statistics, as in mmcls only at ABOVE_NORMAL");
}

void add_export(const Config& config, RecipeSpec& spec) {
  if (!config.get_optional<bool>("checkpoint_sync_export").value_or(false)) return;
  config.locate("checkpoint_sync_export").note("the export holds the whole config, and not one for a predictor");
  // Without the section, upstream leaves a classifier's neck and head out.
  Config hook =
      config.has("export") ? config.section("export") : config.section("export").with_default("export_neck", false);
  if (const auto each = config.get_optional<Config>("export_after_each_ckpt"))
    hook = hook.with("export_after_each_ckpt", *each);
  const Value type = hook.peek().get("export_type");
  if (type == Value("ori")) hook = hook.with("export_type", Config::from("raw"));
  if (type.is_null() || type == Value("ori") || type == Value("raw")) {
    for (const char* key :
         {"type", "preprocess_jit", "batch_size", "blade_config", "use_trt_efficientnms", "static_opt"}) {
      hook = ignore_option(hook, key, "has no effect on an export of weights");
    }
  }
  spec.hooks.push_back({hook.with("type", Config::from("ExportHook"))});
}

}  // namespace

bool is_switched_off(const Config& config, const std::string& key) {
  const Value absent = Dict{};
  return config.get<Config>(key, Config::from(absent)).is_null();
}

void add_custom_hook(const Config& hook, RecipeSpec& spec) {
  const auto type = hook.get<std::string>("type");
  const bool is_known = spec.registries->hooks.contains(type);
  if (type == "VisualizationHook" || (type == "SegVisualizationHook" && !is_known)) {
    const char* key = type == "VisualizationHook" ? "enable" : "draw";
    const bool draws = hook.get(key, false);
    hook.require(!draws || spec.registries->context.host == nullptr, key,
                 "only upstream's hook draws pictures; set this to false");
    hook.value();
    return draws
               ? hook.locate(key).warn("has no effect without Python, which draws the pictures; run python -m hookline")
               : hook.locate().warn("has no effect, as it is not enabled");
  }
  if (type == "ClassNumCheckHook" && !is_known)
    return hook.locate().warn("has no effect; the classes are always compared with the model's");
  if (type == "DistSamplerSeedHook") return hook.locate().warn("has no effect; every epoch has its own order anyway");
  if (type == "PreciseBNHook" && spec.dialect == "mmcv") hook.attempt([&] { note_order_of_precise_bn(hook); });
  if (type == "CheckpointHook" && hook.has("save_best")) return spec.hooks.push_back({take_save_best(hook, spec)});
  spec.hooks.push_back({type == "EMAHook" ? translate_ema(hook, spec.dialect) : hook});
}

Config take_save_best(const Config& section, RecipeSpec& spec, bool takes_out_dir) {
  std::vector<std::string> keys{"save_best", "rule", "greater_keys", "less_keys"};
  if (takes_out_dir) keys.emplace_back("out_dir");
  const auto [rest, best] = split_off(section, keys);
  const auto metrics = best.get<std::vector<Config>>("save_best", {});
  if (metrics.empty()) {
    for (const std::string& key : keys) {
      if (key != "save_best") ignore_option(best, key, "has no effect, here or upstream, without save_best");
    }
    return rest;
  }
  const auto rules = best.get<std::vector<Config>>("rule", {});
  best.require(rules.size() <= 1 || rules.size() == metrics.size(), "rule",
               "must be one rule, or one for each of save_best");
  for (size_t i = 0; i < metrics.size(); ++i) {
    Config hook = best.with_default("type", "BestCheckpointHook").with("save_best", metrics[i]).without("rule");
    if (!rules.empty()) hook = hook.with("rule", rules[i % rules.size()]);
    // The first keeps the id that it has alone, and so its best when a resumed run adds others.
    spec.hooks.push_back({i > 0 ? hook.with("name", metrics[i]) : hook});
  }
  return rest;
}

void translate_hooks(const Config& config, const TranslationOptions& options, RecipeSpec& spec) {
  attempt([&] { add_schedule(config, "lr_config", "LrUpdaterHook", spec); });
  if (spec.dialect == "easycv") {
    ignore_option(config, "momentum_config",
                  "has no effect in an EasyCV recipe, here or upstream; list a MomentumUpdaterHook in custom_hooks");
  } else {
    attempt([&] { add_schedule(config, "momentum_config", "MomentumUpdaterHook", spec); });
  }
  attempt([&] {
    if (!is_switched_off(config, "optimizer_config")) {
      // One id for all its forms, so that a run can be resumed in another precision without losing its gradients.
      spec.hooks.push_back({translate_optimizer_hook(config, options.mixed_precision), "OptimizerHook"});
    } else if (options.mixed_precision || config.has("fp16")) {
      config.locate("optimizer_config").fail("mixed precision needs an optimizer hook; set this to {}");
    }
  });
  attempt([&] {
    if (is_switched_off(config, "checkpoint_config")) return;
    const Config rest = take_save_best(config.section("checkpoint_config"), spec);
    if (rest.get("sync_buffer", false))
      spec.hooks.push_back({Config{{"type", "SyncBuffersHook"}, {"priority", "ABOVE_NORMAL"}, {"name", "checkpoint"}}});
    spec.hooks.push_back({rest.with_default("type", "CheckpointHook")});
  });
  spec.hooks.push_back({Config{{"type", "IterTimerHook"}}});
  if (!is_switched_off(config, "log_config")) attempt([&] { add_loggers(config, spec); });
  attempt([&] {
    const Value ema = config.peek().get("ema");
    if (ema.is_null() || ema == Value(false) || ema == Value(Dict{})) return;
    if (spec.dialect != "easycv") {
      ignore_option(config, "ema",
                    "has no effect, here or in mmcls, as it is EasyCV's; list an EMAHook in custom_hooks, with 1 - "
                    "decay as its momentum");
      return;
    }
    add_custom_hook(config.section("ema").with_default("type", "EMAHook"), spec);
  });
  attempt([&] { add_export(config, spec); });
}

}  // namespace hookline
