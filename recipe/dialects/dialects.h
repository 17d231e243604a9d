#pragma once

#include <optional>
#include <string>
#include <vector>

#include <hookline/core/registries.h>
#include <hookline/parallel/strategy.h>
#include <hookline/parallel/world.h>
#include <hookline/runner/priority.h>

namespace hookline {

// The canonical form of a recipe. Its parts are views of the user's config, respelled for the components that read
// them, so errors still cite what the user wrote.

struct DataSpec {
  Config dataset;
  /// Under LoaderOptions' names.
  Config loader;
  /// Whether a key of `loader` that nothing reads is a fault. If not, it has other options beside them.
  bool owns_loader_keys = false;
};

struct OptimizerSpec {
  /// The child module that it trains, or "" for the whole model.
  std::string name;
  Config optimizer;
  std::optional<Config> grouping;
};

struct HookSpec {
  Config hook;
  /// If the hook's `type` is not the id of its state.
  std::string id = {};
};

struct EvalSpec {
  std::optional<DataSpec> data;
  std::vector<Config> metrics;
  Config hook;
  std::optional<Priority> priority;
  /// Under `separate_eval`, how many datasets are scored apart.
  size_t datasets = 0;
};

/// A part whose translation has failed is left empty.
struct RecipeSpec {
  std::string dialect;
  const Registries* registries = nullptr;
  std::optional<Config> model;
  std::optional<Config> runner;
  std::vector<OptimizerSpec> optimizers;
  std::optional<DataSpec> train_data;
  /// For the val phases of a workflow.
  std::optional<DataSpec> val_data;
  /// In the order of registration.
  std::vector<HookSpec> hooks;
  std::vector<EvalSpec> evaluations;
  WorldOptions world;
  ParallelOptions parallel;
  /// Whether the recipe names NCCL, and does not merely leave the choice to us.
  bool asks_for_nccl = false;
  /// Whether the model is a toolbox's, so that what its training script sets holds too.
  bool follows_toolbox = false;
  /// Whether it is MMSegmentation's, whose script and spellings hold then.
  bool segments = false;
};

struct TranslationOptions {
  bool mixed_precision = false;
  bool evaluates = true;
  bool has_val_phase = false;
  /// Only the model and the evaluations are wanted, and those on the test data if there are any.
  bool tests = false;
  /// The model is a toolbox's, whatever its type is called here.
  bool follows_toolbox = false;
  const Registries* registries = nullptr;
};

/// "mmcv", "easycv" or "mmengine".
HOOKLINE_API std::string detect_dialect(const Config& config);
/// A view with the seed, the device and the like at the top level, wherever the dialect keeps them.
Config lift_settings(const Config& config, const std::string& dialect);
/// Translates the training sections of that view.
RecipeSpec translate(const Config& config, const std::string& dialect, const TranslationOptions& options);

// The parts of `translate`.
Config lift_mmengine_settings(const Config& config);
void translate_mmengine(const Config& config, const TranslationOptions& options, RecipeSpec& spec);
void translate_data(const Config& config, const TranslationOptions& options, RecipeSpec& spec);
void translate_mmengine_test(const Config& config, RecipeSpec& spec);
Config translate_model(const Config& config, const std::string& dialect, const Registries& registries);
/// It may be a list of datasets.
Config translate_dataset(const Config& given, const RecipeSpec& spec, bool is_for_testing);
Config translate_segmentor(const Config& model, const std::string& dialect);
Config translate_seg_dataset(const Config& dataset, const RecipeSpec& spec);
/// Warns if training and an evaluation number the classes differently.
void compare_zero_labels(const RecipeSpec& spec);
void translate_parallelism(const Config& config, RecipeSpec& spec);
void translate_optimizers(const Config& config, RecipeSpec& spec);
void translate_hooks(const Config& config, const TranslationOptions& options, RecipeSpec& spec);

/// A view in which "mmpretrain.ResNet" is "ResNet", in a recipe of that toolbox.
Config without_own_scopes(const Config& config, const std::string& dialect, const Registries& registries);

/// The first dataset that is no wrapper.
Config innermost_dataset(const Config& dataset, const Registries& registries);

/// The job's port, for a launcher that names none.
int read_port(const Config& config);

/// A view of `config` without `keys`, and a dict of those of them that it had.
std::pair<Config, Config> split_off(const Config& config, const std::vector<std::string>& keys);

/// A view in which `theirs` is called `ours`.
Config renamed(const Config& config, const char* theirs, const char* ours);
/// A view with another `type`.
inline Config retyped(const Config& config, const char* type) {
  config.get_optional<Value>("type");
  return config.with("type", Config::from(type));
}

/// Whether the dict's `type` is registered.
template <class T>
bool names_one_of(const Config& config, const Registry<T>& registry) {
  const Value type = config.peek().get("type");
  return type.is(Value::Kind::text) && registry.contains(type.text());
}

/// Its `type`, or "".
inline std::string type_named_in(const Config& config) {
  const Value type = config.peek().get("type");
  return type.is(Value::Kind::text) ? type.text() : "";
}

/// Whether a plugin or Python has registered the dict's type, whose options are then its own business.
template <class T>
bool is_the_users(const Config& config, const Registry<T>& registry) {
  return names_one_of(config, registry) && !registry.is_builtin(type_named_in(config));
}

/// A view whose `init_cfg` loads that file.
inline Config with_pretrained(const Config& part, const Config& file) {
  part.require(!part.has("init_cfg"), "init_cfg", "pretrained is set too; keep one of them");
  return part.with("init_cfg", Config{{"type", "Pretrained"}}.with("checkpoint", file));
}

/// For an optimizer hook of the user's, when --fp16 or the fp16 key asks for it.
inline Config with_mixed_precision(const Config& hook) {
  hook.require(hook.get("mixed_precision", true), "mixed_precision", "contradicts --fp16 or the fp16 key; remove one");
  return hook.with_default("mixed_precision", true);
}

/// Warns if the config sets the option, and returns a view without it.
Config ignore_option(const Config& config, const std::string& key, std::string_view reason);
inline constexpr const char* kWorkersAreThreads =
    "has no effect, as workers are threads and cost nothing to start; a Python dataset's are forked for each pass";

/// Whether the runner of an mmcv recipe is the IterBasedRunner.
inline bool has_iter_based_runner(const RecipeSpec& spec) {
  return spec.runner && spec.runner->peek().get("type") == Value("IterBasedRunner");
}

/// mmcls and MMPreTrain count a prediction only if its score is above 0, which one that has underflowed is not.
Config with_default_threshold(const Config& metric, const RecipeSpec& spec);

/// A metric for each of several `thrs`, with upstream's suffix. `is_one_several` says whether a list of one counts as
/// such.
std::vector<Config> for_each_threshold(const Config& metric, bool is_one_several);

/// A section that is absent has its defaults, and one that is null is switched off.
bool is_switched_off(const Config& config, const std::string& key);

/// Adds a hook that the user has listed, with the meaning that its type has in the dialect.
void add_custom_hook(const Config& hook, RecipeSpec& spec);

/// Adds a hook for each metric of `save_best` if `section` has any, and returns the rest of it. With `takes_out_dir`,
/// that option is theirs.
Config take_save_best(const Config& section, RecipeSpec& spec, bool takes_out_dir = false);

}  // namespace hookline
