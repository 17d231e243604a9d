// Passes in val mode, in which each sample counts once however many ranks share them.

#include <ranges>

#include <hookline/core/metric.h>
#include <hookline/core/scope_exit.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

/// Puts a model into evaluation mode, and each of its modules back as it was: some may be frozen in that mode.
class EvalModeScope {
 public:
  explicit EvalModeScope(Model& model) {
    record(model);
    model.eval();
  }
  EvalModeScope(const EvalModeScope&) = delete;
  EvalModeScope& operator=(const EvalModeScope&) = delete;

  ~EvalModeScope() {
    for (const auto& [module, was_training] : modes_) {
      if (module->is_training() != was_training) module->train(was_training);
    }
  }

 private:
  void record(torch::nn::Module& module) {
    modes_.emplace_back(&module, module.is_training());
    for (const auto& child : module.children()) record(*child);
  }

  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
};

/// The ranks' rows in the order in which one process would have read them. Undefined if they do not fit together.
at::Tensor interleave(const std::vector<at::Tensor>& parts, const std::vector<int64_t>& counts) {
  std::vector<at::Tensor> real;
  std::vector<at::Tensor> places;
  for (int64_t rank = 0; rank < std::ssize(parts); ++rank) {
    const at::Tensor& part = parts[rank];
    if (counts[rank] == 0) continue;
    if (part.dim() == 0 || part.size(0) != counts[rank] || part.sizes().slice(1) != parts[0].sizes().slice(1))
      return {};
    real.push_back(part);
    places.push_back(at::arange(counts[rank]) * std::ssize(parts) + rank);
  }
  return at::cat(real).index({at::cat(places).argsort()});
}

}  // namespace

void Runner::Impl::remove_padding(int64_t rows) {
  const int64_t samples = count_samples(batch);
  validation->is_padding = rows == samples;
  if (rows == 0 || validation->is_padding) return;
  for (auto& [name, field] : batch) {
    if (field.dim() > 0 && field.size(0) == samples) field = field.narrow(0, 0, samples - rows);
  }
}

void Runner::Impl::score(const std::vector<std::shared_ptr<Metric>>& scorers) const {
  const auto add = [&](const at::Tensor& predictions, const Batch& fields) {
    for (const std::shared_ptr<Metric>& metric : scorers) metric->add(predictions, fields);
  };
  if (world->size() == 1) return add(outputs.predictions, batch);

  std::vector<int64_t> counts;
  const auto own_count = static_cast<double>(validation->is_padding ? 0 : outputs.num_samples);
  for (const std::vector<double>& row : world->all_gather(std::vector{own_count}))
    counts.push_back(std::lround(row[0]));
  const std::vector<at::Tensor> predictions = world->all_gather(outputs.predictions);
  const at::Tensor joined_predictions = interleave(predictions, counts);
  bool fit_together = joined_predictions.defined();
  Batch joined;
  std::vector<Batch> batches(counts.size());
  for (const auto& [name, field] : batch) {
    if (std::ranges::none_of(scorers, [&](const auto& metric) { return metric->needs(name); })) continue;
    const std::vector<at::Tensor> parts = world->all_gather(field);
    fit_together = joined.set(name, interleave(parts, counts)).defined() && fit_together;
    for (size_t rank = 0; rank < parts.size(); ++rank) batches[rank].set(name, parts[rank]);
  }
  if (fit_together) return add(joined_predictions, joined);
  for (size_t rank = 0; rank < counts.size(); ++rank) {
    if (counts[rank] > 0) add(predictions[rank], batches[rank]);
  }
}

void Runner::Impl::validate_phase(const Phase& phase) {
  const bool by_epoch = options.length.by_epoch;
  const int64_t batches = by_epoch ? phase.loader->size() : phase.count;
  validate(*phase.loader, {.first_batch = progress.val_batches,
                           .batches = batches,
                           .epoch_fallback = by_epoch ? Fallback::on : Fallback::off,
                           .iter_fallback = Fallback::on});
  progress.val_batches += batches;
  progress.phase_steps += by_epoch ? 1 : phase.count;
}

void Runner::Impl::validate(Loader& loader, const ValidationPlan& plan) {
  // All of this may be nested in a training event, whose later hooks must find what they would have found without it.
  Validation current{.length = plan.batches, .is_evaluation = plan.is_evaluation};
  const std::shared_ptr<LogBuffer::Window> averages = current.log_buffer.open_window();
  const ScopeExit restore([&, outer = std::tuple(validation, batch, outputs)] {
    std::tie(validation, batch, outputs) = outer;
    loader.stop();
    if (positioned_loader == &loader) positioned_loader = nullptr;
  });
  const EvalModeScope eval_mode(*model);
  const c10::NoGradGuard no_grad;
  validation = &current;

  // A hook that has put other weights into the model gets to take them out again, whatever happens.
  std::vector<Hook*> swappers;
  const int64_t writes_before = count_writes();
  int64_t writes = writes_before;
  try {
    bus.emit(Event::before_val_epoch, plan.epoch_fallback, [&](Hook* hook) {
      if (const int64_t now = count_writes(); std::exchange(writes, now) != now) swappers.push_back(hook);
    });
    validate_batches(loader, plan);
    Scalars results = averages->take(*world);
    for (const std::shared_ptr<Metric>& metric : plan.metrics) {
      for (const auto& [name, score] : metric->finish()) results.set(name, score);
    }
    metrics = std::move(results);
  } catch (...) {
    for (Hook* hook : swappers | std::views::reverse) {
      try {
        if (hook == nullptr) throw Error("it is a callable");
        hook->after_val_epoch(runner);
      } catch (...) {
        inexact.push_back("a hook changed the weights for the validation, and could not change them back: " +
                          message_of(std::current_exception()));
      }
    }
    writes_in_validation += count_writes() - writes_before;
    throw;
  }
  bus.emit(Event::after_val_epoch, plan.epoch_fallback);
  writes_in_validation += count_writes() - writes_before;
}

void Runner::Impl::validate_batches(Loader& loader, const ValidationPlan& plan) {
  broadcast_buffers();  // So that the scores are those of the statistics that a checkpoint keeps.
  for (int64_t done = 0; done < plan.batches; ++done) {
    const int64_t number = plan.first_batch + done;
    if (done == 0 || number % loader.size() == 0) loader.start(pass(number / loader.size(), number % loader.size()));
    validation->inner_iter = done;
    fetch_batch(loader);
    remove_padding(loader.padding());
    bus.emit(Event::before_val_iter, plan.iter_fallback);
    plan.metrics.empty() ? compute_losses() : compute_predictions();
    if (!plan.metrics.empty()) score(plan.metrics);
    bus.emit(Event::after_val_iter, plan.iter_fallback);
  }
}

Scalars Runner::evaluate(Loader& loader, const std::vector<std::shared_ptr<Metric>>& metrics) {
  if (mode() == Mode::val) throw Error("an evaluation cannot start inside another");
  load_pretrained();
  loader.split(rank(), world_size());
  if (loader.size() < 1) throw Error("the evaluation's loader has no batches");
  impl_->validate(loader, {.batches = loader.size(), .metrics = metrics, .is_evaluation = true});
  return impl_->metrics;
}

at::Tensor Runner::predict(Batch batch) {
  load_pretrained();
  const ScopeExit restore(
      [&, outer = std::pair(impl_->batch, impl_->outputs)] { std::tie(impl_->batch, impl_->outputs) = outer; });
  const EvalModeScope eval_mode(model());
  const c10::NoGradGuard no_grad;
  impl_->place_batch(std::move(batch));
  impl_->compute_predictions();
  return impl_->outputs.predictions;
}

}  // namespace hookline
