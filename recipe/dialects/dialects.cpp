#include <hookline/recipe/dialects/dialects.h>

#include <algorithm>

#include <hookline/core/log.h>

namespace hookline {
namespace {

/// An unread top-level key passes for a helper variable. These change what upstream does, so they must not.
void reject_unsupported(const Config& config, const std::string& dialect) {
  const auto is_set = [&](const char* key, const Value& usual = false) {
    const Value value = config.get<Value>(key, nullptr);
    return !value.is_null() && value != usual;
  };
  const auto reject = [&](const char* key, const char* remedy) {
    attempt([&] { config.get<Config>(key).fail(remedy); });
  };
  if (dialect == "easycv" && is_set("oss_work_dir"))
    reject("oss_work_dir", "object storage is not supported; use a mounted folder as work_dir");
  for (const char* key : {"oss_io_config", "oss_sync_config", "odps_io_config"}) {
    if (dialect == "easycv") ignore_option(config, key, "has no effect; files are on a disk, so mount the storage");
  }
  if (dialect == "mmengine") {
    if (is_set("compile")) reject("compile", "torch.compile needs Python; remove it");
    if (is_set("runner_type", "Runner"))
      reject("runner_type", "there is one runner; remove it, and shard with model_wrapper_cfg");
    if (config.peek().get("strategy").is(Value::Kind::dict))
      ignore_option(config, "strategy", "has no effect, here or in mmengine's Runner; shard with model_wrapper_cfg");
    return;
  }
  for (const char* key :
       {"optim_wrapper", "param_scheduler", "default_hooks", "randomness", "train_dataloader", "compile"})
    ignore_option(config, key,
                  "has no effect, here or upstream; it belongs to an mmengine recipe, which has no data section");
}

/// Either spelling is understood in both older dialects, but each toolbox skips the other's keys.
void note_keys_of_other_toolbox(const Config& config, const std::string& dialect) {
  const bool is_easycv = dialect == "easycv";
  const auto note = [&](const Config& section, const std::vector<const char*>& keys) {
    for (const char* key : keys) {
      const Value value = section.peek().get(key);
      if (value.is_null() || value == Value(false)) continue;
      section.locate(key).note("takes effect here, though ", is_easycv ? "EasyCV" : "mmcls", " never reads it");
    }
  };
  if (!is_easycv) return note(config, {"sync_bn", "broadcast_buffers", "model_wrapper_cfg"});
  note(config, {"fp16", "sampler", "broadcast_buffers", "model_wrapper_cfg"});
  if (!config.has("eval_pipelines")) note(config, {"evaluation"});
  if (!config.peek().get("data").is(Value::Kind::dict)) return;
  const Config data = config.unread("data");
  note(data, {"train_dataloader", "val_dataloader"});
  if (data.peek().get("shuffle") == Value(false))
    data.locate("shuffle").note("takes effect here, though EasyCV reads only data.train.shuffle");
}

void require_training_sections(const Config& config) {
  if (config.has("optimizer") || config.has("optim_wrapper") || config.has("train_dataloader")) return;
  const Value all = config.peek();
  if (!all.get("data").get("train").is_null()) return;
  if (!config.has("data") && !config.has("test_dataloader") && !config.has("val_dataloader")) return;
  config.locate().fail(
      "has neither training data nor an optimizer; add them, or use `hookline test` or `hookline predict`");
}

Config translate_runner(const Config& config, const RecipeSpec& spec) {
  if (spec.segments && !config.has("runner") && config.has("total_iters"))
    return Config{{"type", "IterBasedRunner"}}.with("max_iters", config.get<Config>("total_iters"));
  if (!config.has("runner") && !config.has("total_epochs")) {
    config.locate("runner").fail(
        "the length of the run is missing; add total_epochs, or "
        "\"runner\": {\"type\": \"EpochBasedRunner\", \"max_epochs\": N}");
  }
  if (spec.follows_toolbox && spec.dialect == "easycv" && config.has("runner") && config.has("total_epochs")) {
    return translate_runner(ignore_option(config, "runner", "has no effect, here or in EasyCV; set total_epochs"),
                            spec);
  }
  Config runner = config.section("runner").with_default("type", "EpochBasedRunner");
  if (!config.has("total_epochs")) return runner;
  const auto total = config.get<Config>("total_epochs");
  if (!config.has("runner")) return runner.with("max_epochs", total);
  if (total.value() != runner.peek().get("max_epochs")) total.locate().warn("has no effect, as runner is set");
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

Config renamed(const Config& config, const char* theirs, const char* ours) {
  const std::optional<Config> option = config.get_optional<Config>(theirs);
  config.require(!option || !config.has(ours), theirs, concat(ours, " is set too; keep one of them"));
  return option ? config.without(theirs).with(ours, *option) : config;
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

Config ignore_option(const Config& config, const std::string& key, std::string_view reason) {
  if (!config.get<Value>(key, nullptr).is_null()) config.locate(key).warn(reason);
  return config.without(key);
}

Config with_default_threshold(const Config& metric, const RecipeSpec& spec) {
  const bool is_unset = !metric.peek().dict().contains("thrs") || spec.dialect != "mmengine";
  return spec.follows_toolbox && is_unset ? metric.with_default("thrs", 0) : metric;
}

std::vector<Config> for_each_threshold(const Config& metric, bool is_one_several) {
  if (!metric.peek().get("thrs").is(Value::Kind::list)) return {metric};
  const auto thresholds = metric.get<std::vector<Config>>("thrs");
  metric.require(!thresholds.empty(), "thrs", "must not be empty");
  std::vector<Config> metrics;
  for (const Config& threshold : thresholds) {
    const std::string suffix =
        threshold.is_null() ? "_no-thr"
                            : concat(is_one_several ? "_thr_" : "_thr-", format_fixed(threshold.as<double>(), 2));
    metrics.push_back(
        metric.with("thrs", threshold).with_default("suffix", thresholds.size() > 1 || is_one_several ? suffix : ""));
  }
  return metrics;
}

std::string detect_dialect(const Config& config) {
  std::string dialect = "mmcv";
  const Value all = config.peek();
  const Value& data = all.get("data");
  if (!data.get("imgs_per_gpu").is_null() || config.has("eval_pipelines")) dialect = "easycv";
  // A recipe that is only for testing has no optimizer to go by.
  if (data.get("train").is_null() || all.get("optimizer").is_null()) {
    if (all.get("model").get("type") == Value("Classification")) dialect = "easycv";
    for (const char* loader : {"train_dataloader", "val_dataloader", "test_dataloader"}) {
      if (!all.get(loader).get("dataset").is_null()) dialect = "mmengine";
    }
  }
  const bool is_whole_without =
      !data.get("train").is_null() && config.has("optimizer") && !config.has("train_dataloader");
  if (config.has("optim_wrapper") && !is_whole_without) dialect = "mmengine";
  std::string named = to_lower(config.get_optional<std::string>("dialect").value_or(dialect));
  config.require(named == "mmcv" || named == "easycv" || named == "mmengine", "dialect",
                 "must be mmcv, easycv or mmengine");
  return named;
}

Config lift_settings(const Config& config, const std::string& dialect) {
  if (dialect == "easycv") config.resolve_variables();
  Config lifted = config;
  if (dialect == "mmengine") attempt([&] { lifted = lift_mmengine_settings(config); });
  return lifted;
}

RecipeSpec translate(const Config& config, const std::string& dialect, const TranslationOptions& options) {
  RecipeSpec spec{.dialect = dialect, .registries = options.registries};
  // A recipe does not name its toolbox. The type of its model does.
  spec.segments = config.peek().get("model").get("type") == Value("EncoderDecoder") &&
                  options.registries->models.is_builtin("EncoderDecoder");
  spec.follows_toolbox =
      options.follows_toolbox || spec.segments ||
      config.peek().get("model").get("type") == Value(dialect == "easycv" ? "Classification" : "ImageClassifier");
  attempt([&] {
    spec.model = translate_model(config, dialect, *spec.registries);
    if (spec.segments) spec.model = translate_segmentor(*spec.model, dialect);
  });
  if (options.tests) {
    attempt(
        [&] { dialect == "mmengine" ? translate_mmengine_test(config, spec) : translate_data(config, options, spec); });
    attempt([&] { translate_parallelism(config, spec); });
    return spec;
  }
  if (attempt([&] { require_training_sections(config); })) return spec;
  reject_unsupported(config, dialect);
  if (dialect == "mmengine") {
    attempt([&] { translate_mmengine(config, options, spec); });
  } else {
    if (spec.follows_toolbox) note_keys_of_other_toolbox(config, dialect);
    attempt([&] { spec.runner = translate_runner(config, spec); });
    attempt([&] { translate_optimizers(config, spec); });
    translate_hooks(config, options, spec);
  }
  attempt([&] {
    for (const Config& hook : config.get<std::vector<Config>>("custom_hooks", {}))
      attempt([&] { add_custom_hook(hook, spec); });
  });
  if (dialect != "mmengine") translate_data(config, options, spec);
  attempt([&] { translate_parallelism(config, spec); });
  if (spec.segments) attempt([&] { compare_zero_labels(spec); });
  return spec;
}

}  // namespace hookline
