#include <hookline/data/data_loader.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <variant>

#include <ATen/Parallel.h>
#include <omp.h>

#include <hookline/data/collation.h>
#include <hookline/data/epoch_order.h>

namespace hookline {

/// The threads of one pass. They take batch numbers in order, and `take` hands the results out in order.
class DataLoader::Prefetcher {
 public:
  explicit Prefetcher(const DataLoader& loader)
      : loader_(loader),
        depth_(int64_t{loader.options_.workers} * loader.options_.prefetch_factor),
        next_to_make_(loader.next_batch_),
        next_to_take_(loader.next_batch_) {
    // None begins before all have started: if memory runs out, it does so here.
    const std::scoped_lock lock(mutex_);
    try {
      for (int i = 0; i < loader.options_.workers; ++i)
        threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    } catch (const std::exception&) {
      request_stop();
      throw Error(concat("the system let only ", threads_.size(), " of the loader's ", loader.options_.workers,
                         " worker threads start; lower workers_per_gpu (num_workers in mmengine), or raise the limits "
                         "of ulimit -u and -v"));
    }
  }

  ~Prefetcher() { request_stop(); }

  Batch take() {
    std::unique_lock lock(mutex_);
    batch_made_.wait(lock, [&] { return made_.contains(next_to_take_); });
    Result result = std::move(made_.extract(next_to_take_++).mapped());
    lock.unlock();
    batch_taken_.notify_one();
    if (const auto* error = std::get_if<std::exception_ptr>(&result)) std::rethrow_exception(*error);
    return std::get<Batch>(std::move(result));
  }

 private:
  using Result = std::variant<Batch, std::exception_ptr>;

  void request_stop() {
    for (std::jthread& thread : threads_) thread.request_stop();
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (stop.stop_requested()) return;
    // LibTorch sizes a thread's OpenMP team on first use. A worker must not start a team that competes with training.
    at::internal::lazy_init_num_threads();
    omp_set_num_threads(1);
    const int64_t end = loader_.size();
    while (batch_taken_.wait(lock, stop, [&] { return next_to_make_ < std::min(end, next_to_take_ + depth_); }) &&
           !stop.stop_requested()) {
      const int64_t number = next_to_make_++;
      lock.unlock();
      Result result;
      try {
        result = loader_.make_batch(number);
      } catch (...) {
        result = std::current_exception();
      }
      lock.lock();
      made_.emplace(number, std::move(result));
      batch_made_.notify_one();
    }
  }

  const DataLoader& loader_;
  int64_t depth_;
  std::mutex mutex_;
  std::condition_variable batch_made_;
  std::condition_variable_any batch_taken_;
  int64_t next_to_make_;
  int64_t next_to_take_;
  std::map<int64_t, Result> made_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined before the rest is destroyed.
};

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : dataset_(std::move(dataset)), options_(options) {
  if (!dataset_ || options.batch_size < 1 || options.workers < 0 || options.prefetch_factor < 1 ||
      options.repeats < 1 || options.length_multiple < 1) {
    throw Error("a DataLoader needs a dataset, 0 or more workers, and at least 1 for its other numbers");
  }
  if (options.sampler && options.endless) throw Error("a DataLoader takes a sampler or is endless, and not both");
  order_ = std::make_unique<EpochOrder>(*dataset_, options_, rank_, ranks_);
}

DataLoader::~DataLoader() = default;

void DataLoader::split(int rank, int ranks) {
  if (rank == rank_ && ranks == ranks_) return;
  stop();
  rank_ = rank;
  ranks_ = ranks;
  order_ = std::make_unique<EpochOrder>(*dataset_, options_, rank, ranks);
}

int64_t DataLoader::padding() const {
  if (!order_->is_drawn() || next_batch_ == 0) return 0;
  return std::ranges::count(draws_of(next_batch_ - 1), true, &Draw::is_padding);
}

int64_t DataLoader::size() const { return order_->batches(); }

void DataLoader::start(const Pass& pass) {
  stop();
  pass_ = pass;
  next_batch_ = pass.first_batch;
  order_->draw(pass);
  if (options_.workers > 0) prefetcher_ = std::make_unique<Prefetcher>(*this);
}

Batch DataLoader::next() {
  if (!order_->is_drawn() || next_batch_ >= size()) throw Error("the loader has no batch left; start a pass first");
  const int64_t number = next_batch_++;
  return prefetcher_ ? prefetcher_->take() : make_batch(number);
}

void DataLoader::stop() noexcept { prefetcher_.reset(); }

std::vector<Draw> DataLoader::draws_of(int64_t number) const {
  std::vector<Draw> draws = order_->batch(number);
  std::ranges::stable_partition(draws, std::not_fn(&Draw::is_padding));
  if (!pass_.wants_padding && !draws.front().is_padding) std::erase_if(draws, std::mem_fn(&Draw::is_padding));
  return draws;
}

Batch DataLoader::make_batch(int64_t number) const {
  const std::vector<Draw> draws = draws_of(number);
  const bool is_pinned = pass_.pin_memory && options_.pin_memory;
  if (!options_.collate_fn) {
    Indices indices(draws.size());
    std::ranges::transform(draws, indices.begin(), &Draw::index);
    if (const TensorMap* fields = dataset_->plain_rows()) return gather_rows(*fields, indices, is_pinned);
    const auto* reader = dynamic_cast<const BatchReader*>(dataset_.get());
    if (auto batch = reader ? reader->get_batch(indices, is_pinned) : std::nullopt) return *std::move(batch);
  }
  // Without a collate function, each sample is copied into the batch while it is still in the cache.
  Stacker stacker(std::ssize(draws), is_pinned);
  std::vector<Sample> samples;
  for (const Draw& draw : draws) {
    try {
      Random random(pass_.seed, pass_.epoch, draw.index + draw.repetition * dataset_->size());
      Sample sample = dataset_->get(draw.index, random);
      options_.collate_fn ? samples.push_back(std::move(sample)) : stacker.add(sample);
    } catch (...) {
      rethrow_with_context(concat("loading sample ", draw.index));
    }
  }
  if (!options_.collate_fn) return stacker.take();
  try {
    Batch batch = options_.collate_fn->collate(std::move(samples));
    if (!batch.num_samples) batch.num_samples = std::ssize(draws);
    for (auto& [name, field] : batch) {
      if (!field.defined()) throw Error(concat(in_quotes(name), " is an undefined tensor"));
      if (is_pinned && field.is_cpu()) field = field.pin_memory();
    }
    return batch;
  } catch (...) {
    rethrow_with_context(concat("the collate function failed on the batch of sample ", draws.front().index));
  }
}

}  // namespace hookline
