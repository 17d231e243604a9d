// The sections of a config that become hooks.

#include <algorithm>

#include <hookline/core/log.h>
#include <hookline/recipe/dialects.h>

namespace hookline {
namespace {

/// A section that is absent has its defaults, and one that is null is switched off.
bool is_switched_off(const Config& config, const char* key) {
  const Value absent = Dict{};
  return config.get<Config>(key, Config::from(absent)).is_null();
}

Config translate_optimizer_hook(const Config& config, bool wants_mixed_precision) {
  Config hook = config.section("optimizer_config");
  const auto type = hook.get_optional<std::string>("type").value_or("OptimizerHook");
  const bool has_fp16_key = config.has("fp16");
  if (!wants_mixed_precision && !has_fp16_key) {
    for (const char* key : {"loss_scale", "opt_level"}) {
      hook.require(type != "OptimizerHook" || hook.peek().get(key).is_null(), key,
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
  hook.require(contains(to_lower(type), "fp16") || contains(type, "AMP"), "type",
               "mixed precision was asked for, and this hook has no such form; name a subclass of AMPFP16OptimizerHook "
               "and leave out --fp16 and the fp16 key");
  return hook;
}

void add_loggers(const Config& config, RecipeSpec& spec) {
  constexpr int kDefaultInterval = 50;
  const Config section = config.section("log_config");
  const Config defaults =
      section.with_default("interval", kDefaultInterval).with_default("hooks", List{Dict{{"type", "TextLoggerHook"}}});
  defaults.require(defaults.get<int64_t>("interval") >= 1, "interval", "must be at least 1");
  std::vector<std::string> shared{"interval"};
  for (const char* key : {"by_epoch", "ignore_last"}) {
    if (section.get_optional<bool>(key)) shared.emplace_back(key);
  }
  for (Config logger : defaults.get<std::vector<Config>>("hooks")) {
    for (const std::string& key : shared) {
      if (!logger.has(key)) logger = logger.with(key, defaults.get<Config>(key));
    }
    if (spec.dialect == "easycv") logger = logger.with_default("largest_lr", true);
    spec.hooks.push_back({logger});
  }
  section.without("hooks").reject_unread("log_config");
}

}  // namespace

Config take_save_best(const Config& section, RecipeSpec& spec) {
  const auto [rest, best] = split_off(section, {"save_best", "rule"});
  best.require(best.has("save_best") || !best.has("rule"), "rule", "needs save_best; add that, or remove this");
  if (best.has("save_best")) spec.hooks.push_back({best.with_default("type", "BestCheckpointHook")});
  return rest;
}

void translate_hooks(const Config& config, const TranslationOptions& options, RecipeSpec& spec) {
  if (config.has("lr_config"))
    spec.hooks.push_back({config.section("lr_config").with_default("type", "LrUpdaterHook")});
  if (!is_switched_off(config, "optimizer_config")) {
    // One id for all its forms, so that a run can be resumed in another precision without losing its window.
    spec.hooks.push_back({translate_optimizer_hook(config, options.mixed_precision), "OptimizerHook"});
  } else if (options.mixed_precision || config.has("fp16")) {
    throw ConfigError(config.where("optimizer_config") + ": mixed precision needs an optimizer hook; set this to {}");
  }
  if (!is_switched_off(config, "checkpoint_config")) {
    const Config rest = take_save_best(config.section("checkpoint_config"), spec);
    spec.hooks.push_back({rest.with_default("type", "CheckpointHook")});
  }
  spec.hooks.push_back({Config{{"type", "IterTimerHook"}}});
  if (!is_switched_off(config, "log_config")) add_loggers(config, spec);
  for (const Config& hook : config.get<std::vector<Config>>("custom_hooks", {})) spec.hooks.push_back({hook});
}

}  // namespace hookline
