#include <hookline/data/data_loader.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <variant>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randperm.h>
#include <omp.h>

#include <hookline/data/collation.h>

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
}

DataLoader::~DataLoader() = default;

void DataLoader::split(int rank, int ranks) {
  if (rank == rank_ && ranks == ranks_) return;
  stop();
  rank_ = rank;
  ranks_ = ranks;
}

int64_t DataLoader::samples_per_rank() const {
  const int64_t rounded = dataset_->size() / options_.length_multiple * options_.length_multiple;
  const int64_t length = rounded > 0 ? rounded : dataset_->size();
  const int64_t samples = (length + ranks_ - 1) / ranks_;
  return options_.endless ? (samples + options_.batch_size - 1) / options_.batch_size * options_.batch_size : samples;
}

at::Tensor DataLoader::endless_order(const Pass& pass) {
  const int64_t samples = dataset_->size();
  const int64_t length = samples_per_rank() * ranks_;
  const int64_t first = pass.epoch * length;
  if (!stream_.defined() || stream_.current_seed() != pass.seed || first / samples + 1 < orders_drawn_) {
    stream_ = at::detail::createCPUGenerator(pass.seed);
    orders_drawn_ = 0;
  }
  std::vector<at::Tensor> orders;
  for (int64_t number = first / samples; number * samples < first + length; ++number) {
    for (; orders_drawn_ <= number; ++orders_drawn_) {
      last_order_ = options_.shuffle ? at::randperm(samples, stream_, at::kLong) : at::arange(samples, at::kLong);
    }
    orders.push_back(last_order_);
  }
  return at::cat(orders).narrow(0, first % samples, length);
}

int64_t DataLoader::padding() const {
  const bool has_read_all = next_batch_ * options_.batch_size >= samples_per_rank();
  return !options_.endless && has_read_all && (samples_per_rank() - 1) * ranks_ + rank_ >= dataset_->size() ? 1 : 0;
}

int64_t DataLoader::size() const {
  const int64_t samples = samples_per_rank();
  return samples / options_.batch_size + (!options_.drop_last && samples % options_.batch_size > 0 ? 1 : 0);
}

void DataLoader::start(const Pass& pass) {
  stop();
  pass_ = pass;
  next_batch_ = pass.first_batch;
  if (options_.endless) {
    order_ = endless_order(pass);
  } else if (options_.shuffle) {
    order_ = at::randperm(dataset_->size(), at::detail::createCPUGenerator(pass.seed + pass.epoch), at::kLong);
  } else {
    order_ = at::arange(dataset_->size(), at::kLong);
  }
  if (options_.workers > 0) prefetcher_ = std::make_unique<Prefetcher>(*this);
}

Batch DataLoader::next() {
  if (!order_.defined() || next_batch_ >= size()) throw Error("the loader has no batch left; start a pass first");
  const int64_t number = next_batch_++;
  return prefetcher_ ? prefetcher_->take() : make_batch(number);
}

void DataLoader::stop() noexcept { prefetcher_.reset(); }

Batch DataLoader::make_batch(int64_t number) const {
  const int64_t first = number * options_.batch_size;
  const int64_t rows = std::min(options_.batch_size, samples_per_rank() - first);
  const bool is_pinned = pass_.pin_memory && options_.pin_memory;
  const auto place_of = [&](int64_t row) { return (first + row) * ranks_ + rank_; };
  const std::span order(order_.const_data_ptr<int64_t>(), order_.numel());
  std::vector<int64_t> indices(rows);
  for (int64_t row = 0; row < rows; ++row) indices[row] = order[place_of(row) / options_.repeats % order.size()];
  if (const TensorMap* fields = dataset_->plain_rows()) return gather_rows(*fields, indices, is_pinned);
  Batch batch;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t index = indices[row];
    try {
      Random random(pass_.seed, pass_.epoch, index + place_of(row) % options_.repeats * dataset_->size());
      const Sample sample = dataset_->get(index, random);
      if (row == 0) batch = allocate_batch(sample, rows, is_pinned);
      copy_into_row(sample, batch, row);
    } catch (...) {
      rethrow_with_context(concat("loading sample ", index));
    }
  }
  return batch;
}

}  // namespace hookline
