#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <hookline/core/registries.h>
#include <hookline/parallel/launcher.h>
#include <hookline/runner/runner.h>

namespace hookline {

/// What the command line can ask for that no config key does.
struct RecipeOptions {
  /// Chooses the mixed-precision form of the optimizer hook.
  bool mixed_precision = false;
  bool evaluates = true;
  Launcher launcher = Launcher::none;
};

/// A config that has been translated and checked, down to the last option of each component. No data has been read
/// and no built-in model allocated until `train`.
class HOOKLINE_API Recipe {
 public:
  /// Loads the config's plugins into `registries`, which must outlive the recipe, and seeds LibTorch.
  /// Throws a ConfigError with all that is wrong.
  Recipe(const Config& config, Registries& registries, const RecipeOptions& options = {});
  ~Recipe();

  /// "mmcv", "easycv" or "mmengine".
  const std::string& dialect() const;

  /// Joins the job if there is one, builds everything, resumes if asked to, and runs. Call it once. Returns the exit
  /// status: 0, or 128 plus the signal that stopped the run. `prepare` sees the runner just before any checkpoint is
  /// resumed, and may add hooks.
  int train(const std::function<void(Runner&)>& prepare = nullptr);

  // Either of these stands in for `train`, and none of the three can follow another.

  /// Builds everything, and returns the parameter groups, the keys' matches, the hooks' order and the learning rates.
  std::string describe();
  /// Runs nothing but the schedules, for epochs of so many batches.
  void trace_schedules(int64_t epoch_length, const std::function<void(Runner&)>& at_each_iteration);

 private:
  struct Plan;

  int run(const std::shared_ptr<World>& world, const std::function<void(Runner&)>& prepare) const;

  std::unique_ptr<Plan> plan_;
};

}  // namespace hookline
