#pragma once

#include <torch/version.h>

#include <hookline/core/registry.h>
#include <hookline/core/version.h>

namespace hookline {

class Backbone;
class BatchSampler;
class CollateFn;
class Dataset;
class DecodeHead;
class DecodeLoss;
class Grouping;
class Head;
class Hook;
class Loss;
class Metric;
class Model;
class Neck;
class Optimizer;
class ParamScheduler;
class Sampler;
class Schedule;
class Transform;
struct RunLength;

/// One registry for each kind of `type` in a config.
struct Registries {
  Registries() = default;
  Registries(const Registries&) = delete;
  Registries& operator=(const Registries&) = delete;

  template <class Visitor>
  void for_each(const Visitor& visit) const {
    [&](const auto&... registry) { (visit(registry), ...); }(
        hooks, runners, models, backbones, necks, heads, losses, decode_heads, decode_losses, metrics, datasets,
        transforms, samplers, batch_samplers, collate_fns, optimizers, groupings, schedules, momentum_schedules,
        param_schedulers);
  }

  RegistryContext context{this};
  Registry<Hook> hooks{"hook", context};
  Registry<RunLength> runners{"runner", context};
  Registry<Model> models{"model", context};
  Registry<Backbone> backbones{"backbone", context};
  Registry<Neck> necks{"neck", context};
  Registry<Head> heads{"head", context};
  Registry<Loss> losses{"loss", context};
  Registry<Metric> metrics{"metric", context};
  Registry<Dataset> datasets{"dataset", context};
  Registry<Transform> transforms{"transform", context};
  Registry<Sampler> samplers{"sampler", context};
  Registry<BatchSampler> batch_samplers{"batch_sampler", context};
  Registry<CollateFn> collate_fns{"collate_fn", context};
  Registry<Optimizer> optimizers{"optimizer", context};
  /// An optimizer's `constructor`.
  Registry<Grouping> groupings{"grouping", context};
  /// An `lr_config`'s `policy`.
  Registry<Schedule> schedules{"schedule", context};
  /// A `momentum_config`'s `policy`.
  Registry<Schedule> momentum_schedules{"momentum_schedule", context};
  Registry<ParamScheduler> param_schedulers{"param_scheduler", context};
  /// A segmentor's `decode_head` or `auxiliary_head`, and its `loss_decode`.
  Registry<DecodeHead> decode_heads{"decode_head", context};
  Registry<DecodeLoss> decode_losses{"decode_loss", context};
};

}  // namespace hookline

/// The loader looks for this text in a plugin's file before it runs any of the plugin's code.
#define HOOKLINE_PLUGIN_STAMP "hookline-plugin abi=" HOOKLINE_ABI " libtorch=" TORCH_VERSION ";"

/// Defines a plugin's entry point: `HOOKLINE_PLUGIN(registry) { registry.hooks.add<MyHook>("MyHook"); }`
#define HOOKLINE_PLUGIN(registry)                                                     \
  extern "C" HOOKLINE_API const char hookline_plugin_stamp[] = HOOKLINE_PLUGIN_STAMP; \
  extern "C" HOOKLINE_API void hookline_plugin_register(::hookline::Registries&(registry))
