#pragma once

#include <hookline/recipe/deferred_loader.h>
#include <hookline/recipe/dialects/dialects.h>
#include <hookline/recipe/recipe.h>

namespace hookline {

/// Everything that a recipe's options said. Not part of the public API.
struct Recipe::Plan {
  struct PlannedOptimizer {
    std::string name;
    Location place;
    std::shared_ptr<Optimizer> optimizer;
    std::shared_ptr<Grouping> grouping;
  };

  struct PlannedHook {
    Builder<Hook> hook;
    std::optional<Priority> priority;
    std::string id;
  };

  struct PlannedTest {
    DataSpec data;
    std::shared_ptr<DeferredLoader> loader;
    std::vector<std::shared_ptr<Metric>> metrics;
  };

  /// `config` is what the user wrote, or that with a host's components in it. Throws ConfigErrors.
  void read(const Config& config, const Config& as_written, bool follows_toolbox, Registries& registries,
            const RecipeOptions& options);
  static std::unique_ptr<Plan> read_with_host(const Config& config, Registries& registries,
                                              const RecipeOptions& options);
  // One of these reads everything but the model, the seed and the like.
  void read_tests(const RecipeSpec& spec, const Registries& registries);
  void read_components(const RecipeSpec& spec, const Registries& registries);
  /// Joins the job if there is one, and tells its other ranks if `work` fails.
  void in_world(const std::function<void(const RunnerOptions&)>& work) const;
  void choose_algorithms() const;
  /// A runner with the model alone.
  std::unique_ptr<Runner> make_runner(const RunnerOptions& options) const;
  /// The same without a work folder, for a plan that was read for testing.
  std::unique_ptr<Runner> make_test_runner(std::shared_ptr<World> job = nullptr) const;
  /// Opens the loaders, and adds the optimizers and the hooks.
  void equip(Runner& built) const;

  std::string dialect;
  Config config;
  RecipeOptions asked;
  const Registries* registries = nullptr;
  RunnerOptions runner;
  std::optional<Membership> membership;
  WorldOptions world;
  bool is_deterministic = false;
  bool benchmarks_cudnn = false;
  /// Empty for PyTorch's default.
  std::optional<bool> allows_tf32;
  bool is_on_gpu = false;
  std::string cpu_kernels = "auto";
  std::string load_from;
  std::string resume_from;
  bool auto_resumes = false;
  /// With `auto_scale_lr`: the batch size of each rank, over the joined one that the rates were chosen for.
  std::optional<double> batch_ratio;

  Builder<Model> model;
  std::vector<PlannedOptimizer> optimizers;
  std::vector<PlannedHook> hooks;
  /// That of training first.
  std::vector<std::shared_ptr<DeferredLoader>> loaders;
  std::vector<Phase> workflow;
  std::vector<PlannedTest> tests;
  std::vector<ComponentSource> components;
};

}  // namespace hookline
