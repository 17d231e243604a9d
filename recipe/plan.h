#pragma once

#include <hookline/data/data_loader.h>
#include <hookline/recipe/dialects.h>
#include <hookline/recipe/recipe.h>

namespace hookline {

/// A loader whose dataset is read when `open` is called. Hooks can hold it before then.
class DeferredLoader final : public Loader {
 public:
  DeferredLoader(Builder<Dataset> dataset, LoaderOptions options, std::string place)
      : dataset_(std::move(dataset)), options_(options), place_(std::move(place)) {}

  void open(const World& world);
  int64_t batch_size() const { return options_.batch_size; }

  void split(int rank, int ranks) override { loader_->split(rank, ranks); }
  int64_t padding() const override { return loader_->padding(); }
  int64_t size() const override { return loader_->size(); }
  void start(const Pass& pass) override { loader_->start(pass); }
  Batch next() override { return loader_->next(); }
  void stop() noexcept override { loader_->stop(); }

 private:
  Builder<Dataset> dataset_;
  LoaderOptions options_;
  std::string place_;
  std::unique_ptr<DataLoader> loader_;
};

/// Everything that a recipe's options said. Not part of the public API.
struct Recipe::Plan {
  struct PlannedOptimizer {
    std::string name;
    std::string place;
    std::shared_ptr<Optimizer> optimizer;
    std::shared_ptr<Grouping> grouping;
  };

  struct PlannedHook {
    Builder<Hook> hook;
    std::optional<Priority> priority;
    std::string id;
  };

  /// Reads everything but the seed and the like, which must be known before.
  void read_components(const RecipeSpec& spec, const Registries& registries);
  /// All but resuming.
  std::unique_ptr<Runner> build(const RunnerOptions& options) const;

  std::string dialect;
  Config config;
  RunnerOptions runner;
  std::optional<Membership> membership;
  WorldOptions world;
  bool is_deterministic = false;
  bool benchmarks_cudnn = false;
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
};

}  // namespace hookline
