#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <hookline/core/registries.h>
#include <hookline/data/data_loader.h>
#include <hookline/recipe/recipe.h>

namespace hookline {

/// How a host would change a recipe, so that it can run.
struct Substitution {
  /// By dotted key. They name the types that `add_types` now adds.
  Dict settings;
  std::vector<Finding> findings;
  std::vector<ComponentSource> components;
  /// As in TranslationOptions.
  bool follows_toolbox = false;
};

/// What a host needs to write a model as ONNX. The functions take and give tensors.
struct OnnxExport {
  /// As in hookline._onnx.Request.
  Dict settings;
  /// From an image file's name to the batch of one that the test pipeline makes of it.
  std::function<Value(const std::string&)> load;
  std::function<Value(const Value&)> score;
};

/// A program whose components are in another language, such as the Python package. A recipe finds it in its
/// registries' context. Not part of the public API.
class HOOKLINE_API Host {
 public:
  virtual ~Host() = default;

  /// Registers the types that it has, and that these registries lack.
  virtual void add_types(Registries& registries) = 0;
  /// For an entry of `custom_imports` that is no shared library. Returns a name that finds it from any folder.
  virtual std::string import_module(const std::string& name, const std::filesystem::path& folder) = 0;
  /// `faults` are all that the recipe has had so far, as it was written and with earlier substitutions.
  virtual Substitution substitute(const Config& config, const std::vector<Finding>& faults,
                                  const RecipeOptions& options) = 0;
  /// Whether `predict` is for the host to do, with the model that it has substituted.
  virtual bool predicts() = 0;
  /// Best first. `meta` is the checkpoint's.
  virtual std::vector<Prediction::Class> predict(const std::filesystem::path& image, const Dict& meta) = 0;
  virtual void export_onnx(const OnnxExport& request) = 0;
  virtual std::shared_ptr<Generators> generators() = 0;
  /// Called before any component is built. Its code can reach the other ranks while the result lives.
  virtual std::shared_ptr<void> join(const World& world) = 0;
  /// Called before any checkpoint is resumed. Its code can use the runner while the result lives.
  virtual std::shared_ptr<void> attach(Runner& runner, int64_t epoch_length) = 0;
};

/// A dataset whose samples need another loader than ours. Its `size` may be 0 for unknown, and `get` is not called.
class HOOKLINE_API HostedDataset : public Dataset {
 public:
  /// `max_iters` is given to the training loader of a run that counts iterations.
  virtual std::unique_ptr<Loader> make_loader(const LoaderOptions& options, std::optional<int64_t> max_iters,
                                              uint64_t seed) = 0;
};

}  // namespace hookline
