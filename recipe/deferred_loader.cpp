#include <hookline/recipe/deferred_loader.h>

#include <bit>
#include <span>

#include <ATen/ops/tensor.h>
#include <zlib.h>

#include <hookline/core/log.h>
#include <hookline/core/model.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/data/vision/datasets/image_dataset.h>
#include <hookline/recipe/class_names.h>
#include <hookline/recipe/host.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner.h>

namespace hookline {
namespace {

/// A dataset whose classes have other labels.
class RelabelledDataset final : public Dataset {
 public:
  RelabelledDataset(std::shared_ptr<const Dataset> dataset, const std::vector<int64_t>& labels, int64_t classes)
      : dataset_(std::move(dataset)), labels_(at::tensor(labels)), classes_(classes) {}

  int64_t size() const override { return dataset_->size(); }

  Sample get(int64_t index, Random& random) const override {
    Sample sample = dataset_->get(index, random);
    at::Tensor* own = sample.find("labels");
    if (own != nullptr && own->is_floating_point() && own->dim() == 1 && own->numel() >= labels_.numel()) {
      *own = at::zeros({std::max(own->numel(), classes_)}).index_copy_(0, labels_, own->narrow(0, 0, labels_.numel()));
      return sample;
    }
    if (own == nullptr || own->scalar_type() != at::kLong || own->numel() != 1 || own->item<int64_t>() < 0 ||
        own->item<int64_t>() >= labels_.numel()) {
      throw Error("its label is not that of a named class; give this dataset the classes of training, in their order");
    }
    *own = labels_.take(*own);
    return sample;
  }

 private:
  std::shared_ptr<const Dataset> dataset_;
  at::Tensor labels_;
  /// The width of multi-hot labels.
  int64_t classes_;
};

/// FNV-1a over whole labels.
uint64_t hash_labels(const Dataset& dataset) {
  uint64_t hash = 0xCBF29CE484222325;
  const auto add = [&](int64_t label) { hash = (hash ^ static_cast<uint64_t>(label)) * 0x100000001B3; };
  const auto* arrays = dynamic_cast<const TensorDataset*>(&dataset);
  const at::Tensor* labels = arrays != nullptr ? arrays->fields().find("labels") : nullptr;
  if (const auto* files = dynamic_cast<const ImageDataset*>(&dataset)) {
    for (int64_t index = 0; index < files->size(); ++index) add(files->images().label(index));
  } else if (labels != nullptr && labels->numel() == dataset.size()) {
    const at::Tensor numbers = labels->detach().to(at::kCPU, at::kDouble).contiguous();
    for (const double number : std::span(numbers.const_data_ptr<double>(), numbers.numel())) {
      const auto bits = std::bit_cast<int64_t>(number);
      add(bits ^ (bits >> 32U));  // A small whole number has its bits at the top.
    }
  } else {
    return 0;
  }
  return hash & INT64_MAX;
}

/// Of the image files' own names in order, so that the dataset may move.
uint64_t hash_file_names(const Dataset& dataset) {
  const auto* files = dynamic_cast<const ImageDataset*>(&dataset);
  uLong hash = 0;
  for (int64_t index = 0; files != nullptr && index < files->size(); ++index) {
    const std::string name = files->images().path(index).filename();
    hash = crc32_z(hash, reinterpret_cast<const Bytef*>(name.c_str()), name.size() + 1);
  }
  return hash;
}

}  // namespace

void DeferredLoader::open_hosted(HostedDataset& dataset, const Runner& runner, const std::vector<std::string>& known) {
  const std::vector<std::string> names = dataset.class_names();
  if (!names.empty() && !known.empty() && names != known)
    place_.warn(class_differences(names, known), "; its labels are taken as they are");
  class_names_ = names;
  for (const std::shared_ptr<Metric>& metric : metrics_) metric->set_class_names(names.empty() ? known : class_names_);
  samples_ = dataset.size();
  const bool counts_iters = &known == &class_names_ && !runner.is_epoch_based();
  loader_ =
      dataset.make_loader(options_, counts_iters ? std::optional(runner.max_iters()) : std::nullopt, runner.seed());
  split(runner.rank(), runner.world_size());
}

void DeferredLoader::open(Runner& runner, const std::vector<std::string>& known) {
  const World& world = runner.world();
  try {
    std::shared_ptr<Dataset> dataset = dataset_();
    if (auto* hosted = dynamic_cast<HostedDataset*>(dataset.get())) return open_hosted(*hosted, runner, known);
    if (dataset->size() < 1) throw Error("the dataset is empty");
    const std::vector<std::string> names = dataset->class_names();
    const std::vector<int64_t> labels = match_classes(names, known, place_);
    if (names.empty()) warn_of_numbers_as_names(known, place_);
    if (const std::optional<int64_t> classes = runner.model().classes()) {
      // Training may leave some of the model's classes unused. Elsewhere, a missing one may have shifted the others.
      const bool may_be_shifted =
          known.empty() && &known != &class_names_ && !names.empty() && std::ssize(names) < *classes;
      if (may_be_shifted || (std::ssize(names) > *classes && names != known))
        warn_of_class_count(names, *classes, place_);
      if (labels.empty()) dataset->check_labels(*classes);
    }
    class_names_ = labels.empty() ? names : known;
    opened_ = dataset;
    palette_ = dataset->class_palette();
    for (const std::shared_ptr<Metric>& metric : metrics_)
      metric->set_class_names(names.empty() ? known : class_names_);
    samples_ = dataset->size();
    labels_hash_ = hash_labels(*dataset);
    file_names_hash_ = hash_file_names(*dataset);
    if (!labels.empty())
      dataset =
          std::make_shared<RelabelledDataset>(dataset, labels, runner.model().classes().value_or(std::ssize(known)));
    loader_ = std::make_unique<DataLoader>(dataset, options_);
    require_same(world, Dict{{"samples", dataset->size()}}, "dataset");
    split(world.rank(), world.size());
    if (dataset->size() < options_.length_multiple) {
      place_.warn("the sampler takes whole rounds of ", options_.length_multiple, " samples, and there are only ",
                  dataset->size(), ", so an epoch has all of them");
    }
    if (size() > 0) return;
    if (options_.sampler && options_.sampler->size(*dataset) == 0) throw Error("its sampler has no samples to give");
    throw Error(concat("its ", dataset->size(), " samples do not fill a batch of ", options_.batch_size * world.size(),
                       "; lower the batch size, or set drop_last to false"));
  } catch (...) {
    place_.rethrow();
  }
}

}  // namespace hookline
