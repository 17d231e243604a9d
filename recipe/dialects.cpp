#include <hookline/recipe/dialects.h>

#include <algorithm>

#include <hookline/core/log.h>

namespace hookline {
namespace {

std::string detect_dialect(const Config& config) {
  std::string dialect = "mmcv";
  if (config.section("data").has("imgs_per_gpu") || config.has("eval_pipelines")) dialect = "easycv";
  if (config.has("optim_wrapper")) dialect = "mmengine";
  const auto named = to_lower(config.get_optional<std::string>("dialect").value_or(dialect));
  config.require(named == "mmcv" || named == "easycv" || named == "mmengine", "dialect", "must be mmcv or easycv");
  if (named != "mmengine") return named;
  throw ConfigError(
      concat(config.where(config.has("dialect") ? "dialect" : "optim_wrapper"),
             ": mmengine's recipes are not supported; write optimizer and optimizer_config as mmcv does"));
}

/// An unread top-level key passes for a helper variable. These change what upstream does, so they must not.
void reject_unsupported(const Config& config) {
  for (const char* key : {"momentum_config", "ema", "param_scheduler", "default_hooks", "randomness", "auto_scale_lr",
                          "sampler", "oss_work_dir", "checkpoint_sync_export"}) {
    const Value value = config.get<Value>(key, nullptr);
    if (!value.is_null() && value != Value(false))
      throw ConfigError(config.where(key) + ": is not supported; remove it");
  }
}

Config translate_runner(const Config& config) {
  if (!config.has("runner") && !config.has("total_epochs")) {
    throw ConfigError(config.where("runner") +
                      ": the length of the run is missing; add total_epochs, or "
                      "\"runner\": {\"type\": \"EpochBasedRunner\", \"max_epochs\": N}");
  }
  Config runner = config.section("runner").with_default("type", "EpochBasedRunner");
  if (!config.has("total_epochs")) return runner;
  const auto total = config.get<Config>("total_epochs");
  if (!config.has("runner")) return runner.with("max_epochs", total);
  if (total.value() != runner.peek().get("max_epochs")) log_warning(total.where(), ": has no effect, as runner is set");
  return runner;
}

OptimizerSpec translate_optimizer(const std::string& name, const Config& section, const std::string& dialect) {
  auto [optimizer, grouping] = split_off(
      section, {"constructor", "paramwise_cfg", "paramwise_options", "set_var_bias_nowd", "trans_weight_decay_set"});
  if (dialect == "easycv" && optimizer.peek().get("type") == Value("LARS")) {
    optimizer = optimizer.with_default("eps", 0).with_default("full_rate_at_zero_norm", false);
  }
  if (grouping.keys().empty()) return {name, optimizer};
  if (grouping.has("trans_weight_decay_set") && !grouping.has("set_var_bias_nowd")) {
    grouping = grouping.with("set_var_bias_nowd", grouping.get<Config>("trans_weight_decay_set"));
  }
  std::string constructor = "DefaultOptimizerConstructor";
  if (grouping.has("paramwise_options")) constructor = "RegexOptimizerConstructor";
  if (grouping.has("set_var_bias_nowd")) constructor = "NoDecayOptimizerConstructor";
  // Upstream keeps one group for an empty paramwise_cfg, and a checkpoint's groups must be the same to load there.
  const bool is_empty = grouping.keys().size() == 1 && grouping.peek().get("paramwise_cfg") == Value(Dict{});
  if (is_empty) grouping.value();
  return {name, optimizer, is_empty ? std::nullopt : std::optional(grouping.with_default("constructor", constructor))};
}

}  // namespace

std::pair<Config, Config> split_off(const Config& config, const std::vector<std::string>& keys) {
  Config rest = config;
  Config taken = config;
  for (const std::string& key : config.keys()) {
    const bool is_wanted = std::ranges::count(keys, key) > 0;
    if (is_wanted) rest = rest.without(key);
    if (is_wanted && !config.has(key)) config.get<Value>(key);
    if (!is_wanted || !config.has(key)) taken = taken.without(key);
  }
  for (const std::string& key : keys) config.has(key);  // So that a misspelling of one is recognised.
  return {rest, taken};
}

void translate_optimizers(const Config& config, RecipeSpec& spec) {
  const auto section = config.get<Config>("optimizer");
  const Value all = section.peek();
  const bool is_several =
      !section.keys().empty() && !section.has("type") &&
      std::ranges::all_of(all.dict(), [](const auto& item) { return item.second.is(Value::Kind::dict); });
  if (!is_several) return spec.optimizers.push_back(translate_optimizer("", section, spec.dialect));
  for (const std::string& name : section.keys()) {
    spec.optimizers.push_back(translate_optimizer(name, section.section(name), spec.dialect));
  }
}

RecipeSpec translate(const Config& config, const TranslationOptions& options) {
  RecipeSpec spec{.dialect = detect_dialect(config)};
  reject_unsupported(config);
  spec.runner = translate_runner(config);
  translate_optimizers(config, spec);
  translate_hooks(config, options, spec);
  translate_data(config, options, spec);
  translate_parallelism(config, spec);
  return spec;
}

}  // namespace hookline
