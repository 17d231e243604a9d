// Python's loaders, datasets and collate functions.

#include <csignal>
#include <sys/prctl.h>
#include <unistd.h>

#include <hookline/core/log.h>
#include <hookline/data/epoch_order.h>
#include <hookline/parallel/signals.h>
#include <hookline/python/binding/components.h>

namespace hookline::python {
namespace {

class HostedLoader final : public Loader {
 public:
  explicit HostedLoader(py::object adapter) : adapter_(std::move(adapter)) {}

  void split(int rank, int ranks) override {
    size_ = with_python([&] { return adapter_->attr("split")(rank, ranks).cast<int64_t>(); });
  }
  int64_t size() const override { return size_; }
  int64_t padding() const override { return padding_; }

  void start(const Pass& pass) override {
    with_python([&] { adapter_->attr("start")(pass.seed, pass.epoch, pass.first_batch, pass.wants_padding); });
  }

  Batch next() override {
    return with_python([&] {
      const py::tuple loaded = adapter_->attr("next")();
      Batch batch = to_batch(loaded[0]);
      batch.num_samples = loaded[1].cast<std::optional<int64_t>>();
      padding_ = loaded[2].cast<bool>() ? count_samples(batch) : 0;
      return batch;
    });
  }

  void stop() noexcept override {
    try {
      with_python([&] { adapter_->attr("stop")(); });
    } catch (...) {
      log_warning("A loader's workers did not stop: ", message_of(std::current_exception()));
    }
  }

 private:
  Object adapter_;
  int64_t size_ = 0;
  int64_t padding_ = 0;
};

struct HostedCollateFn final : CollateFn {
  explicit HostedCollateFn(py::object function) : function(std::move(function)) {}

  Batch collate(std::vector<Sample> samples) const override {
    return with_python([&] { return to_batch((*function)(samples)); });
  }

  Object function;
};

/// The order that a config's samplers give a Python dataset.
class ConfiguredOrder {
 public:
  ConfiguredOrder(std::shared_ptr<const Dataset> dataset, LoaderOptions options)
      : dataset_(std::move(dataset)), options_(std::move(options)) {}

  int64_t split(int rank, int ranks) {
    order_ = std::make_unique<EpochOrder>(*dataset_, options_, rank, ranks);
    return order_->batches();
  }

  void draw(uint64_t seed, int64_t epoch, int64_t /*first_batch*/, bool /*is_training*/) {
    order_->draw({.seed = seed, .epoch = epoch});
  }

  /// For each sample: its index, what seeds it, and whether it is padding.
  std::vector<std::tuple<int64_t, int64_t, bool>> batch(int64_t number) const {
    std::vector<std::tuple<int64_t, int64_t, bool>> draws;
    for (const Draw& draw : order_->batch(number))
      draws.emplace_back(draw.index, draw.index + draw.repetition * dataset_->size(), draw.is_padding);
    return draws;
  }

 private:
  std::shared_ptr<const Dataset> dataset_;
  LoaderOptions options_;
  std::unique_ptr<EpochOrder> order_;
};

class PythonDataset final : public HostedDataset, public std::enable_shared_from_this<PythonDataset> {
 public:
  explicit PythonDataset(const py::object& adapter)
      : adapter_(adapter),
        size_(adapter.attr("size").cast<int64_t>()),
        class_names_(adapter.attr("classes").cast<std::vector<std::string>>()) {}

  int64_t size() const override { return size_; }
  std::vector<std::string> class_names() const override { return class_names_; }

  Sample get(int64_t /*index*/, Random& /*random*/) const override {
    throw Error("C++ code cannot read the samples of a Python dataset; give it a sampler that needs none");
  }

  std::unique_ptr<Loader> make_loader(const LoaderOptions& options, std::optional<int64_t> max_iters,
                                      uint64_t seed) override {
    const auto* collate = dynamic_cast<const HostedCollateFn*>(options.collate_fn.get());
    if (options.collate_fn && collate == nullptr)
      throw ConfigError("a Python dataset needs a collate_fn in Python; register one in hookline.COLLATE_FNS");
    return with_python([&] {
      using namespace py::literals;
      return host_loader(adapter_->attr("make_loader")(
          "order"_a = std::make_shared<ConfiguredOrder>(shared_from_this(), options),
          "batch_size"_a = options.batch_size, "drop_last"_a = options.drop_last, "num_workers"_a = options.workers,
          "prefetch_factor"_a = options.prefetch_factor, "pin_memory"_a = options.pin_memory,
          "collate_fn"_a = collate != nullptr ? *collate->function : py::none(),
          "has_sampler"_a = options.sampler || options.batch_sampler || options.repeats > 1, "max_iters"_a = max_iters,
          "seed"_a = seed));
    });
  }

 private:
  Object adapter_;
  int64_t size_;
  std::vector<std::string> class_names_;
};

pid_t trainer_of_worker = 0;

/// A terminal or a scheduler signals every process of a job. The trainer then needs its workers until it has saved.
void prepare_worker(pid_t trainer) {
  trainer_of_worker = trainer;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  struct sigaction action{};
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  action.sa_sigaction = [](int number, siginfo_t* details, void* /*context*/) {
    if (number == SIGTERM && details->si_pid == trainer_of_worker) _exit(0);
  };
  for (const int number : signals_to_catch()) sigaction(number, &action, nullptr);
}

}  // namespace

std::unique_ptr<Loader> host_loader(const py::object& adapter) { return std::make_unique<HostedLoader>(adapter); }
std::shared_ptr<Dataset> host_dataset(const py::object& adapter) { return std::make_shared<PythonDataset>(adapter); }

std::shared_ptr<CollateFn> host_collate_fn(const py::object& function) {
  return std::make_shared<HostedCollateFn>(function);
}

void bind_data(py::module_& module) {
  py::class_<ConfiguredOrder, std::shared_ptr<ConfiguredOrder>>(module, "ConfiguredOrder")
      .def("split", &ConfiguredOrder::split)
      .def("draw", &ConfiguredOrder::draw)
      .def("batch", &ConfiguredOrder::batch);
  module.def("prepare_worker", prepare_worker);
}

}  // namespace hookline::python
