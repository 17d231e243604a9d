#pragma once

#include <ATen/core/Generator.h>

#include <hookline/data/data_loader.h>

namespace hookline {

/// One sample of a pass.
struct Draw {
  int64_t index;
  /// How often the pass has had the index before. With it, this decides the sample's augmentation.
  int64_t repetition;
  /// It is only there to give every rank as many.
  bool is_padding;
};

/// Which samples one rank has in each batch of a pass.
class HOOKLINE_API EpochOrder {
 public:
  EpochOrder(const Dataset& dataset, const LoaderOptions& options, int rank, int ranks);

  int64_t batches() const;
  void draw(const Pass& pass);
  bool is_drawn() const { return !order_.empty(); }
  std::vector<Draw> batch(int64_t number) const;

 private:
  Indices endless_order(const Pass& pass);
  void ask_sampler(const Pass& pass);
  void ask_batch_sampler();
  /// By its place among this rank's.
  Draw draw_at(int64_t place) const;

  const Dataset& dataset_;
  const LoaderOptions& options_;
  int rank_;
  int ranks_;
  /// Of all ranks, before any padding.
  int64_t samples_;
  int64_t samples_per_rank_;

  Indices order_;
  /// For each of those, if a sampler chose them.
  std::vector<int64_t> repetitions_;
  /// The places in each batch, if a batch sampler chose them.
  std::vector<Indices> groups_;
  /// For an endless stream: its generator, the last order that it gave, and how many it has given.
  at::Generator stream_;
  Indices last_order_;
  int64_t orders_drawn_ = 0;
};

}  // namespace hookline
