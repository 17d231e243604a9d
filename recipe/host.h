#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <hookline/core/registries.h>
#include <hookline/data/data_loader.h>
#include <hookline/runner/runner.h>

namespace hookline {

/// A program whose components are in another language, such as the Python package. A recipe finds it in its
/// registries' context. Not part of the public API.
class HOOKLINE_API Host {
 public:
  virtual ~Host() = default;

  /// Registers the types that it has, and that these registries lack.
  virtual void add_types(Registries& registries) = 0;
  /// For an entry of `custom_imports` that is no shared library. Returns a name that finds it from any folder.
  virtual std::string import_module(const std::string& name, const std::filesystem::path& folder) = 0;
  virtual std::shared_ptr<Generators> generators() = 0;
  /// Called before any component is built. Its code can reach the other ranks while the result lives.
  virtual std::shared_ptr<void> join(const World& world) = 0;
  /// Called before any checkpoint is resumed. Its code can use the runner while the result lives.
  virtual std::shared_ptr<void> attach(Runner& runner) = 0;
};

/// A dataset whose samples need another loader than ours. Its `size` may be 0 for unknown, and `get` is not called.
class HOOKLINE_API HostedDataset : public Dataset {
 public:
  /// `max_iters` is given to the training loader of a run that counts iterations.
  virtual std::unique_ptr<Loader> make_loader(const LoaderOptions& options, std::optional<int64_t> max_iters) = 0;
};

}  // namespace hookline
