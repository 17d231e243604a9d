// The datasets that are made of others.

#include <hookline/data/dataset_wrappers.h>

#include <map>
#include <numeric>
#include <set>

#include <ATen/ATen.h>

#include <hookline/core/log.h>
#include <hookline/data/builtins.h>
#include <hookline/data/numpy_shuffle.h>

namespace hookline {
namespace {

/// An epoch's order is held in memory.
constexpr int64_t kMostWrappedSamples = 2'000'000'000;

/// Some samples of a dataset, so many times over.
class Subset final : public Dataset {
 public:
  Subset(std::shared_ptr<const Dataset> dataset, Indices indices, int64_t times)
      : dataset_(std::move(dataset)), indices_(std::move(indices)), times_(times) {
    if (std::ssize(indices_) > kMostWrappedSamples / times)
      throw Error(concat("it would have more than ", kMostWrappedSamples, " samples; lower times"));
  }

  int64_t size() const override { return std::ssize(indices_) * times_; }
  Sample get(int64_t index, Random& random) const override { return dataset_->get(inner(index), random); }
  std::vector<std::string> class_names() const override { return dataset_->class_names(); }
  void check_labels(int64_t classes) const override { dataset_->check_labels(classes); }
  std::vector<int64_t> sample_classes(int64_t index) const override { return dataset_->sample_classes(inner(index)); }
  std::string sample_file(int64_t index) const override { return dataset_->sample_file(inner(index)); }
  List class_palette() const override { return dataset_->class_palette(); }

 private:
  int64_t inner(int64_t index) const { return indices_[index % indices_.size()]; }

  std::shared_ptr<const Dataset> dataset_;
  Indices indices_;
  int64_t times_;
};

Indices indices_from(int64_t begin, int64_t end) {
  Indices indices(end - begin);
  std::iota(indices.begin(), indices.end(), begin);
  return indices;
}

/// Of the option `dataset`.
Builder<Dataset> subset_of(const Config& config, const Registries& registries,
                           std::function<Indices(const Dataset&)> choose, int64_t times = 1) {
  return [times, build = registries.datasets.prepare(config.get<Config>("dataset")), choose = std::move(choose)] {
    const std::shared_ptr<Dataset> dataset = build();
    return std::make_shared<Subset>(dataset, choose(*dataset), times);
  };
}

Builder<Dataset> read_repeat_dataset(const Config& config, const Registries& registries) {
  const auto times = config.get<int64_t>("times");
  config.require(times >= 1, "times", "must be at least 1");
  return subset_of(config, registries, [](const Dataset& dataset) { return indices_from(0, dataset.size()); }, times);
}

/// `indices` is a list, or how many to take from the start, or if negative from the end.
Builder<Dataset> read_subset(const Config& config, const Registries& registries) {
  const bool is_count = config.peek().get("indices").is_number();
  const auto choose = [is_count, given = config.get<Indices>("indices"),
                       place = config.locate("indices")](const Dataset& dataset) {
    const int64_t size = dataset.size();
    if (is_count)
      return given[0] >= 0 ? indices_from(0, std::min(given[0], size))
                           : indices_from(std::max(size + given[0], int64_t{0}), size);
    Indices indices = given;
    for (int64_t& index : indices) {
      if (index < -size || index >= size)
        place.fail("has ", index, ", and the dataset has ", size, " samples; count from 0");
      if (index < 0) index += size;
    }
    return indices;
  };
  return subset_of(config, registries, choose);
}

/// Repeat factor sampling (Gupta et al., 2019): a sample stands sqrt(threshold / share of its rarest class) times,
/// rounded up.
Builder<Dataset> read_class_balanced_dataset(const Config& config, const Registries& registries) {
  const auto threshold = config.get<double>("oversample_thr");
  config.require(threshold >= 0 && threshold <= 1000, "oversample_thr",
                 "must be from 0 to 1000; it is a share of the samples");
  return subset_of(config, registries, [threshold](const Dataset& dataset) {
    std::vector<Indices> classes(dataset.size());
    std::map<int64_t, double> counts;
    for (int64_t index = 0; index < dataset.size(); ++index) {
      const Indices all = dataset.sample_classes(index);
      for (const int64_t label : std::set(all.begin(), all.end())) ++counts[classes[index].emplace_back(label)];
    }
    Indices indices;
    for (int64_t index = 0; index < dataset.size(); ++index) {
      double factor = 1;
      for (const int64_t label : classes[index])
        factor = std::max(factor, std::sqrt(threshold / (counts[label] / static_cast<double>(dataset.size()))));
      indices.insert(indices.end(), static_cast<size_t>(std::ceil(factor)), index);
    }
    return indices;
  });
}

/// In `test_mode` one fold, and else all the others.
Builder<Dataset> read_kfold_dataset(const Config& config, const Registries& registries) {
  const int64_t folds = config.get("num_splits", 5);
  const int64_t fold = config.get("fold", 0);
  config.require(folds >= 2, "num_splits", "must be at least 2");
  config.require(fold >= 0 && fold < folds, "fold", "must be at least 0 and below num_splits");
  return subset_of(config, registries,
                   [=, is_test = config.get("test_mode", false),
                    seed = config.get_optional<uint32_t>("seed")](const Dataset& dataset) {
                     Indices indices = indices_from(0, dataset.size());
                     if (seed) shuffle_as_numpy(indices, *seed);
                     const auto begin = indices.begin() + dataset.size() * fold / folds;
                     const auto end = indices.begin() + dataset.size() * (fold + 1) / folds;
                     if (is_test) return Indices(begin, end);
                     indices.erase(begin, end);
                     return indices;
                   });
}

class ConcatDataset final : public Dataset {
 public:
  struct Options {
    Options(const Config& config, const Registries& registries) : marks_samples(config.get("separate_eval", false)) {
      for (const Config& dataset : config.get<std::vector<Config>>("datasets"))
        parts.emplace_back(registries.datasets.prepare(dataset), dataset.locate());
      config.require(!parts.empty(), "datasets", "must not be empty");
    }

    std::vector<std::pair<Builder<Dataset>, Location>> parts;
    bool marks_samples;
  };

  explicit ConcatDataset(const Options& options) : marks_samples_(options.marks_samples) {
    for (const auto& [build, place] : options.parts) {
      const Dataset& dataset = *datasets_.emplace_back(build());
      starts_.push_back(starts_.back() + dataset.size());
      const std::vector<std::string> names = dataset.class_names();
      if (dataset.size() == 0) place.warn("is empty");
      if (names_.empty()) names_ = names;
      if (!names.empty() && names != names_) {
        place.fail("its classes (", join(names, ", ", 5), ") are not the first dataset's (", join(names_, ", ", 5),
                   "), so their labels would be mixed up; give all the same classes, in one order");
      }
    }
  }

  int64_t size() const override { return starts_.back(); }
  Sample get(int64_t index, Random& random) const override {
    const int64_t part = part_of(index);
    Sample sample = datasets_[part]->get(index - starts_[part], random);
    if (marks_samples_) sample.set(kDatasetIndexField, at::scalar_tensor(part, at::kLong));
    return sample;
  }

  std::vector<std::string> class_names() const override { return names_; }
  void check_labels(int64_t classes) const override {
    for (const std::shared_ptr<const Dataset>& dataset : datasets_) dataset->check_labels(classes);
  }
  std::vector<int64_t> sample_classes(int64_t index) const override {
    return datasets_[part_of(index)]->sample_classes(index - starts_[part_of(index)]);
  }
  std::string sample_file(int64_t index) const override {
    return datasets_[part_of(index)]->sample_file(index - starts_[part_of(index)]);
  }
  List class_palette() const override { return datasets_.front()->class_palette(); }

 private:
  int64_t part_of(int64_t index) const { return std::ranges::upper_bound(starts_, index) - starts_.begin() - 1; }

  std::vector<std::shared_ptr<const Dataset>> datasets_;
  Indices starts_{0};
  std::vector<std::string> names_;
  bool marks_samples_;
};

}  // namespace

void add_dataset_wrappers(Registry<Dataset>& registry) {
  registry.add("RepeatDataset", read_repeat_dataset);
  registry.add("ClassBalancedDataset", read_class_balanced_dataset);
  registry.add("KFoldDataset", read_kfold_dataset);
  registry.add("Subset", read_subset);
  registry.add<ConcatDataset>("ConcatDataset");
}

}  // namespace hookline
