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
  /// For `test` and `predict`: reads the test data, and none of the sections on training.
  bool tests = false;
  Launcher launcher = Launcher::none;
  /// As in RunnerOptions.
  bool keep_freed_memory = false;
  /// For a program that goes on after the run: without a `seed` the generators go on as they are, the model gets its
  /// weights back, and a second SIGINT goes to the program's own handler.
  bool is_embedded = false;
  /// The config is a call's keywords. They are no helper variables, so one that nothing reads is an error.
  bool is_from_keywords = false;
  /// With `tests`: the recipe is for `predict`.
  bool predicts = false;
};

/// Where a part of a recipe comes from.
struct ComponentSource {
  /// Such as "model" or "custom_hooks.0".
  std::string key;
  std::string type;
  /// "built in", "Python", or a toolbox's package.
  std::string source;
  /// Why it is not built in.
  std::vector<std::string> reasons;
};

struct Prediction {
  struct Class {
    int64_t label;
    /// "" if neither the checkpoint nor the config names the classes.
    std::string name;
    /// For a segmenter, the class's share of the pixels.
    double score;
    /// A detector's left, top, right and bottom, in pixels.
    std::vector<double> box = {};
  };

  std::filesystem::path image;
  std::vector<Class> best;
  /// From a built-in segmentor: a tensor of each pixel's class as a byte, and red, green and blue of each class.
  Value mask = {};
  List palette = {};
  /// The scores are a regression's values, in their own order.
  bool is_regression = false;
};

/// The range of learning rates that `hookline find-lr` tries.
struct LrSweep {
  double min_lr = 1e-7;
  double max_lr = 10;
  int64_t updates = 200;
};

struct Review;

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
  /// Empty without Python, where all are built in or a plugin's.
  const std::vector<ComponentSource>& components() const;

  /// Joins the job if there is one, builds everything, resumes if asked to, and runs. Call it once. Returns the exit
  /// status: 0, or 128 plus the signal that stopped the run. `prepare` sees the runner just before any checkpoint is
  /// resumed, and may add hooks.
  int train(const std::function<void(Runner&)>& prepare = nullptr);

  // Any of these may take the place of `train`, and none can follow another.

  /// Builds everything, and returns the parameter groups, the keys' matches, the hooks' order and the learning rates.
  std::string describe();
  /// Runs nothing but the schedules, for epochs of so many batches.
  void trace_schedules(int64_t epoch_length, const std::function<void(Runner&)>& at_each_iteration);

  /// Trains without a work folder, a schedule or other hooks than the optimizer's, and returns each rate with its loss.
  std::vector<std::pair<double, double>> sweep_lr(const LrSweep& sweep);

  // These need RecipeOptions::tests, and leave the work folder alone.

  /// The metrics of a checkpoint on the test data, or else the validation data. Other ranks than 0 get none.
  Scalars test(const std::string& checkpoint);
  /// Classifies image files, and those in folders, after that data's pipeline. `report` gets the `top` best of each.
  void predict(const std::string& checkpoint, const std::vector<std::string>& inputs, int top,
               const std::function<void(const Prediction&)>& report);
  /// As safetensors.
  void export_weights(const std::string& checkpoint, const std::filesystem::path& output);
  /// It needs Python as its host, and RecipeOptions::predicts. `size` is empty, or the height and the width.
  void export_onnx(const std::string& checkpoint, const std::filesystem::path& output, const std::vector<int>& size);
  /// For the command's report.
  Review review(const std::string& checkpoint);

 private:
  struct Plan;

  int run(const RunnerOptions& options, const std::function<void(Runner&)>& prepare) const;

  std::unique_ptr<Plan> plan_;
};

}  // namespace hookline
