#include <hookline/data/epoch_order.h>

#include <unordered_map>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randperm.h>

namespace hookline {
namespace {

Indices permutation(int64_t samples, bool shuffle, const at::Generator& generator) {
  const at::Tensor order = shuffle ? at::randperm(samples, generator, at::kLong) : at::arange(samples, at::kLong);
  return {order.const_data_ptr<int64_t>(), order.const_data_ptr<int64_t>() + samples};
}

int64_t divide_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

}  // namespace

EpochOrder::EpochOrder(const Dataset& dataset, const LoaderOptions& options, int rank, int ranks)
    : dataset_(dataset),
      options_(options),
      rank_(rank),
      ranks_(ranks),
      samples_(options.sampler ? options.sampler->size(dataset) : dataset.size()) {
  if (samples_ < 0) throw Error(concat("the sampler's size is ", samples_));
  const int64_t rounded = samples_ / options.length_multiple * options.length_multiple;
  samples_per_rank_ = divide_up(rounded > 0 ? rounded : samples_, ranks);
  if (options.endless) samples_per_rank_ = divide_up(samples_per_rank_, options.batch_size) * options.batch_size;
}

int64_t EpochOrder::batches() const {
  if (options_.batch_sampler)
    return options_.batch_sampler->size(samples_per_rank_, options_.batch_size, options_.drop_last);
  return options_.drop_last ? samples_per_rank_ / options_.batch_size
                            : divide_up(samples_per_rank_, options_.batch_size);
}

void EpochOrder::draw(const Pass& pass) {
  if (options_.sampler) {
    ask_sampler(pass);
  } else if (options_.endless) {
    order_ = endless_order(pass);
  } else {
    order_ = permutation(samples_, options_.shuffle,
                         at::detail::createCPUGenerator(options_.seed.value_or(pass.seed) + pass.epoch));
  }
  if (options_.batch_sampler) ask_batch_sampler();
}

Indices EpochOrder::endless_order(const Pass& pass) {
  const int64_t length = samples_per_rank_ * ranks_;
  const int64_t first = pass.epoch * length;
  if (!stream_.defined() || stream_.current_seed() != options_.seed.value_or(pass.seed) ||
      first / samples_ + 1 < orders_drawn_) {
    stream_ = at::detail::createCPUGenerator(options_.seed.value_or(pass.seed));
    orders_drawn_ = 0;
  }
  Indices order;
  for (int64_t place = first; place < first + length; ++place) {
    for (; orders_drawn_ <= place / samples_; ++orders_drawn_)
      last_order_ = permutation(samples_, options_.shuffle, stream_);
    order.push_back(last_order_[place % samples_]);
  }
  return order;
}

void EpochOrder::ask_sampler(const Pass& pass) {
  Indices order = options_.sampler->indices(dataset_, options_.seed.value_or(pass.seed), pass.epoch);
  if (std::ssize(order) != samples_)
    throw Error(
        concat("the sampler gave ", order.size(), " indices, and its size() is ", samples_, "; make them agree"));
  std::vector<int64_t> seen(dataset_.size());
  repetitions_.clear();
  for (const int64_t index : order) {
    if (index < 0 || index >= std::ssize(seen))
      throw Error(concat("the sampler gave the index ", index, ", and the dataset has ", seen.size(), " samples"));
    repetitions_.push_back(seen[index]++);
  }
  order_ = std::move(order);
}

void EpochOrder::ask_batch_sampler() {
  Indices own(samples_per_rank_);
  std::unordered_map<int64_t, Indices> places_of;  // The first comes last.
  for (int64_t place = samples_per_rank_; place-- > 0;) places_of[own[place] = draw_at(place).index].push_back(place);
  std::vector<Indices> groups = options_.batch_sampler->batches(dataset_, own, options_.batch_size, options_.drop_last);
  if (std::ssize(groups) != batches()) {
    throw Error(concat("the batch sampler gave ", groups.size(), " batches, and its size() is ", batches(),
                       "; make them agree"));
  }
  for (Indices& group : groups) {
    if (group.empty()) throw Error("the batch sampler gave an empty batch");
    for (int64_t& entry : group) {
      Indices& places = places_of[entry];
      if (places.empty()) throw Error(concat("the batch sampler gave the index ", entry, " more often than it got it"));
      entry = places.back();
      places.pop_back();
    }
  }
  groups_ = std::move(groups);
}

Draw EpochOrder::draw_at(int64_t place) const {
  const int64_t of_all = place * ranks_ + rank_;
  const int64_t in_order = of_all / options_.repeats % std::ssize(order_);
  const int64_t earlier = options_.sampler ? repetitions_[in_order] : 0;
  return {order_[in_order], earlier * options_.repeats + of_all % options_.repeats,
          !options_.endless && of_all >= samples_};
}

std::vector<Draw> EpochOrder::batch(int64_t number) const {
  std::vector<Draw> draws;
  if (options_.batch_sampler) {
    for (const int64_t place : groups_[number]) draws.push_back(draw_at(place));
    return draws;
  }
  const int64_t end = std::min((number + 1) * options_.batch_size, samples_per_rank_);
  draws.reserve(end - number * options_.batch_size);
  for (int64_t place = number * options_.batch_size; place < end; ++place) draws.push_back(draw_at(place));
  return draws;
}

}  // namespace hookline
