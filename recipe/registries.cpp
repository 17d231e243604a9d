#include <hookline/recipe/registries.h>

#include <hookline/data/builtins.h>
#include <hookline/hooks/amp_optimizer_hook.h>
#include <hookline/hooks/best_checkpoint_hook.h>
#include <hookline/hooks/checkpoint_hook.h>
#include <hookline/hooks/early_stopping_hook.h>
#include <hookline/hooks/ema_hook.h>
#include <hookline/hooks/empty_cache_hook.h>
#include <hookline/hooks/export_hook.h>
#include <hookline/hooks/iter_timer_hook.h>
#include <hookline/hooks/loggers/mlflow_logger_hook.h>
#include <hookline/hooks/loggers/tensorboard_logger_hook.h>
#include <hookline/hooks/loggers/text_logger_hook.h>
#include <hookline/hooks/param_scheduler_hook.h>
#include <hookline/hooks/precise_bn_hook.h>
#include <hookline/hooks/profiler_hook.h>
#include <hookline/hooks/schedule_hook.h>
#include <hookline/hooks/sync_buffers_hook.h>
#include <hookline/hooks/throughput_hook.h>
#include <hookline/models/builtins.h>
#include <hookline/optim/builtins.h>

namespace hookline {
namespace {

using Respelling = Config (*)(const Config&);

Config as_cumulative(const Config& config) {
  config.require(config.get("cumulative_iters", 1) >= 1, "cumulative_iters", "must be at least 1");
  const Config interval = config.with_default("cumulative_iters", 1).unread("cumulative_iters");
  config.require(!config.has("update_interval"), "update_interval", "this hook calls it cumulative_iters");
  return config.with("update_interval", interval).with_default("flush_last_window", true);
}

Config as_mmcv_fp16(const Config& config) {
  if (config.get_optional<bool>("distributed") && !config.is_probe()) {
    config.locate("distributed").warn("has no effect, here or upstream");
  }
  const bool has_own_default = config.has("opt_level") || config.peek().get("dtype") == Value("bfloat16");
  return has_own_default ? config : config.with_default("loss_scale", 512);
}

/// Registers one of mmcv's hooks as one of ours with other names and defaults for its options.
template <class OurHook>
void add_respelled(Registry<Hook>& hooks, const char* name, Respelling respell) {
  hooks.add(name, [respell](const Config& config, const Registries& /*registries*/) -> Builder<Hook> {
    return [hook = std::make_shared<OurHook>(respell(config))] { return hook; };
  });
}

void add_hooks(Registry<Hook>& hooks) {
  hooks.add<OptimizerHook>("OptimizerHook");
  hooks.add<AMPFP16OptimizerHook>("AMPFP16OptimizerHook");
  add_respelled<OptimizerHook>(hooks, "GradientCumulativeOptimizerHook", as_cumulative);
  add_respelled<AMPFP16OptimizerHook>(hooks, "Fp16OptimizerHook", as_mmcv_fp16);
  add_respelled<AMPFP16OptimizerHook>(hooks, "GradientCumulativeFp16OptimizerHook",
                                      [](const Config& config) { return as_mmcv_fp16(as_cumulative(config)); });
  hooks.add<LrUpdaterHook>("LrUpdaterHook");
  hooks.add<MomentumUpdaterHook>("MomentumUpdaterHook");
  hooks.add<ParamSchedulerHook>("ParamSchedulerHook");
  hooks.add<EmaHook>("EMAHook");
  hooks.add<PreciseBnHook>("PreciseBNHook");
  hooks.add<SyncBuffersHook>("SyncBuffersHook");
  hooks.add<EarlyStoppingHook>("EarlyStoppingHook");
  hooks.add<EmptyCacheHook>("EmptyCacheHook");
  hooks.add<ExportHook>("ExportHook");
  hooks.add<CheckpointHook>("CheckpointHook");
  hooks.add<BestCheckpointHook>("BestCheckpointHook");
  hooks.add<IterTimerHook>("IterTimerHook");
  hooks.add<ThroughputHook>("ThroughputHook");
  hooks.add<ProfilerHook>("ProfilerHook");
  hooks.add<TextLoggerHook>("TextLoggerHook");
  hooks.add<TensorboardLoggerHook>("TensorboardLoggerHook");
  hooks.add<MlflowLoggerHook>("MlflowLoggerHook");
}

void add_runner(Registry<RunLength>& runners, const char* name, const char* key, bool by_epoch) {
  runners.add(name, [=](const Config& config, const Registries& /*registries*/) -> Builder<RunLength> {
    const auto count = config.get<int64_t>(key);
    config.require(count >= 1 && (!by_epoch || count <= INT32_MAX), key, "must be at least 1, and epochs below 2^31");
    return [length = std::make_shared<RunLength>(RunLength{count, by_epoch})] { return length; };
  });
}

}  // namespace

std::unique_ptr<Registries> builtin_registries() {
  auto registries = std::make_unique<Registries>();
  const std::string outsider = std::exchange(registries->context.origin, kBuiltinOrigin);
  add_hooks(registries->hooks);
  add_runner(registries->runners, "EpochBasedRunner", "max_epochs", true);
  add_runner(registries->runners, "IterBasedRunner", "max_iters", false);
  add_models(*registries);
  add_data(*registries);
  add_optimizers(*registries);
  add_schedules(*registries);
  registries->context.origin = outsider;
  return registries;
}

std::string list_types(const Registries& registries, const std::string& kind) {
  std::string text;
  std::vector<std::string> kinds;
  registries.for_each([&](const auto& registry) {
    const std::string plural = registry.kind() + (registry.kind().ends_with('s') ? "es" : "s");
    kinds.push_back(plural);
    if (!kind.empty() && kind != plural && kind != registry.kind()) return;
    text += plural + ":\n";
    for (const std::string& name : registry.names()) {
      text += concat("  ", name, '\n');
      for (const std::string& option : registry.options_of(name)) text += concat("      ", option, '\n');
    }
  });
  if (text.empty()) throw ConfigError(concat("unknown kind ", in_quotes(kind), "; ", suggest(kind, kinds)));
  return text;
}

}  // namespace hookline
