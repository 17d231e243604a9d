#pragma once

#include <optional>
#include <string>
#include <vector>

#include <hookline/core/config.h>
#include <hookline/parallel/strategy.h>
#include <hookline/parallel/world.h>

namespace hookline {

// The canonical form of a recipe. Its parts are views of the user's config, respelled for the components that read
// them, so errors still cite what the user wrote.

struct DataSpec {
  Config dataset;
  /// Under LoaderOptions' names.
  Config loader;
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
  DataSpec data;
  std::vector<Config> metrics;
  Config hook;
};

struct RecipeSpec {
  std::string dialect;
  Config runner;
  std::vector<OptimizerSpec> optimizers;
  DataSpec train_data;
  /// For the val phases of a workflow.
  std::optional<DataSpec> val_data;
  /// In the order of registration.
  std::vector<HookSpec> hooks;
  std::vector<EvalSpec> evaluations;
  WorldOptions world;
  ParallelOptions parallel;
  /// Whether the recipe names NCCL, and does not merely leave the choice to us.
  bool asks_for_nccl = false;
};

struct TranslationOptions {
  bool mixed_precision = false;
  bool evaluates = true;
  bool has_val_phase = false;
};

/// Detects the dialect, and translates the training sections of a config.
RecipeSpec translate(const Config& config, const TranslationOptions& options);

// The parts of `translate`.
void translate_data(const Config& config, const TranslationOptions& options, RecipeSpec& spec);
void translate_parallelism(const Config& config, RecipeSpec& spec);
void translate_optimizers(const Config& config, RecipeSpec& spec);
void translate_hooks(const Config& config, const TranslationOptions& options, RecipeSpec& spec);

/// The job's port, for a launcher that names none.
int read_port(const Config& config);

/// A view of `config` without `keys`, and a dict of those of them that it had.
std::pair<Config, Config> split_off(const Config& config, const std::vector<std::string>& keys);

/// Adds the hook for `save_best` and `rule` if `section` has them, and returns the rest of it.
Config take_save_best(const Config& section, RecipeSpec& spec);

}  // namespace hookline
