#pragma once

#include <memory>

#include <ATen/core/Generator.h>

#include <hookline/data/collate_fn.h>
#include <hookline/data/loader.h>
#include <hookline/data/sampler.h>

namespace hookline {

class EpochOrder;
struct Draw;

struct LoaderOptions {
  int64_t batch_size = 1;
  /// Threads that prepare batches ahead. With 0, the caller prepares each one. The batches are the same either way.
  int workers = 1;
  /// The order is that of PyTorch's DistributedSampler for the same seed and epoch.
  bool shuffle = true;
  bool drop_last = false;
  /// Batches that each worker may have ready.
  int prefetch_factor = 2;
  /// Only matters when training on a GPU.
  bool pin_memory = true;
  /// The passes are stretches of one endless stream of orders, as from mmengine's InfiniteSampler, so that every batch
  /// is full.
  bool endless = false;
  /// Each sample of the order stands so many times in a row, each with its own augmentation, and the pass is cut back
  /// to the dataset's length. This is repeated augmentation (Hoffer et al., 2020).
  int repeats = 1;
  /// Cuts a pass down to a multiple of so many samples, unless the dataset has fewer.
  int64_t length_multiple = 1;
  /// In place of `shuffle` and `endless`.
  std::shared_ptr<const Sampler> sampler = {};
  /// The default takes the samples in turn.
  std::shared_ptr<const BatchSampler> batch_sampler = {};
  /// The default is `default_collate`.
  std::shared_ptr<const CollateFn> collate_fn = {};
  /// For the order, in place of the run's.
  std::optional<uint64_t> seed = {};
};

/// Batches a dataset on worker threads. A worker's error is thrown by the `next` that would have returned its batch.
class HOOKLINE_API DataLoader final : public Loader {
 public:
  DataLoader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options);
  ~DataLoader() override;

  /// As DistributedSampler does: the order is padded with its own start, and the ranks take its samples in turn.
  void split(int rank, int ranks) override;
  int64_t padding() const override;
  int64_t size() const override;
  void start(const Pass& pass) override;
  Batch next() override;
  void stop() noexcept override;

 private:
  class Prefetcher;

  std::vector<Draw> draws_of(int64_t number) const;
  Batch make_batch(int64_t number) const;

  std::shared_ptr<const Dataset> dataset_;
  LoaderOptions options_;
  int rank_ = 0;
  int ranks_ = 1;
  Pass pass_;
  std::unique_ptr<EpochOrder> order_;
  int64_t next_batch_ = 0;
  std::unique_ptr<Prefetcher> prefetcher_;
};

}  // namespace hookline
