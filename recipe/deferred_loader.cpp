#include <hookline/recipe/deferred_loader.h>

#include <hookline/core/model.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner.h>

namespace hookline {
namespace {

/// Labels are the places of the sorted folders, so one that is missing shifts all that follow.
void require_same_labels(const std::vector<std::string>& names, const std::vector<std::string>& known) {
  for (size_t label = 0; label < names.size(); ++label) {
    if (label < known.size() && known[label] == names[label]) continue;
    const auto found = std::ranges::find(known, names[label]);
    if (found == known.end()) continue;
    throw Error(concat("the class ", in_quotes(names[label]), " has the label ", label, " here and ",
                       found - known.begin(),
                       " in training; give both the same class folders, even if some are empty"));
  }
}

}  // namespace

void DeferredLoader::open(Runner& runner, const std::vector<std::string>& known) {
  const World& world = runner.world();
  try {
    const std::shared_ptr<Dataset> dataset = dataset_();
    loader_ = std::make_unique<DataLoader>(dataset, options_);
    if (dataset->size() < 1) throw Error("the dataset is empty");
    if (const std::optional<int64_t> classes = runner.model().classes()) dataset->check_labels(*classes);
    require_same_labels(dataset->class_names(), known);
    class_names_ = dataset->class_names();
    require_same(world, Dict{{"samples", dataset->size()}}, "dataset");
    split(world.rank(), world.size());
    if (size() > 0) return;
    if (dataset->size() < options_.length_multiple)
      throw Error(concat("the sampler takes whole rounds of ", options_.length_multiple,
                         " samples, and there are only ", dataset->size()));
    throw Error(concat("its ", dataset->size(), " samples do not fill a batch of ", options_.batch_size * world.size(),
                       "; lower the batch size, or set drop_last to false"));
  } catch (...) {
    rethrow_with_context(place_);
  }
}

}  // namespace hookline
