#pragma once

#include <hookline/core/metric.h>
#include <hookline/core/registry.h>
#include <hookline/data/data_loader.h>

namespace hookline {

class HostedDataset;
class Runner;

/// A loader whose dataset is read when `open` is called. Hooks can hold it before then.
class DeferredLoader final : public Loader {
 public:
  DeferredLoader(Builder<Dataset> dataset, LoaderOptions options, Location place)
      : dataset_(std::move(dataset)), options_(std::move(options)), place_(std::move(place)) {}

  /// `known` are the `class_names` of training's loader, which may be this one. The dataset's classes get those labels
  /// by name, and any difference between the two sets is a warning or an Error.
  void open(Runner& runner, const std::vector<std::string>& known);
  const std::vector<std::string>& class_names() const { return class_names_; }
  const List& palette() const { return palette_; }
  /// They get the `class_names` when it is opened.
  void name_classes_for(std::vector<std::shared_ptr<Metric>> metrics) { metrics_ = std::move(metrics); }
  /// Before `open`: every sample comes once, in the dataset's order.
  void keep_order() {
    options_ = {.batch_size = options_.batch_size,
                .workers = options_.workers,
                .shuffle = false,
                .collate_fn = options_.collate_fn};
  }
  std::string sample_file(int64_t index) const { return opened_ ? opened_->sample_file(index) : ""; }
  int64_t samples() const { return samples_; }
  /// Of the labels in order, and below 2^63. It is 0 if they cannot be had without loading the samples.
  uint64_t labels_hash() const { return labels_hash_; }
  uint64_t file_names_hash() const { return file_names_hash_; }
  int64_t batch_size() const { return options_.batch_size; }

  void split(int rank, int ranks) override { loader_->split(rank, ranks); }
  int64_t padding() const override { return loader_->padding(); }
  int64_t size() const override { return loader_->size(); }
  void start(const Pass& pass) override { loader_->start(pass); }
  Batch next() override { return loader_->next(); }
  void stop() noexcept override { loader_->stop(); }

 private:
  void open_hosted(HostedDataset& dataset, const Runner& runner, const std::vector<std::string>& known);

  Builder<Dataset> dataset_;
  LoaderOptions options_;
  Location place_;
  std::shared_ptr<const Dataset> opened_;
  std::unique_ptr<Loader> loader_;
  std::vector<std::string> class_names_;
  List palette_;
  std::vector<std::shared_ptr<Metric>> metrics_;
  int64_t samples_ = 0;
  uint64_t labels_hash_ = 0;
  uint64_t file_names_hash_ = 0;
};

}  // namespace hookline
