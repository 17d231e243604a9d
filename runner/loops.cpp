// The epoch-based and the iteration-based loop, and validation.

#include <ATen/Parallel.h>

#include <hookline/core/metric.h>
#include <hookline/core/scope_exit.h>
#include <hookline/runner/process_setup.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

/// Returns the length of a training epoch.
int64_t check_workflow(const std::vector<Phase>& workflow) {
  int64_t length = 0;
  for (const Phase& phase : workflow) {
    if (!phase.loader || phase.count < 1) throw ConfigError("each phase needs a loader and a count of at least 1");
    if (phase.loader->size() < 1) throw Error("a loader has no batches; lower the batch size, or turn drop_last off");
    if (phase.mode != Mode::train) continue;
    if (length > 0 && length != phase.loader->size()) throw ConfigError("train phases must have loaders of one length");
    length = phase.loader->size();
  }
  if (length == 0) throw ConfigError("the workflow needs a train phase");
  return length;
}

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

}  // namespace

void Runner::run(std::shared_ptr<Loader> train) { run({{Mode::train, 1, std::move(train)}}); }

void Runner::run(std::vector<Phase> workflow) {
  if (impl_->has_run) throw Error("a runner runs once; make another, and resume it from a checkpoint");
  impl_->progress.fit(check_workflow(workflow), is_epoch_based(), workflow.size());
  // A run that was killed between writing its best and its last checkpoint still owes the last.
  std::error_code ignored;
  if (std::filesystem::exists(checkpoint_dir() / (checkpoint_name() + ".pth"), ignored)) impl_->saved_iter = iter();
  impl_->has_run = true;
  const ScopeExit end_threads([&] {
    for (const Phase& phase : workflow) phase.loader->stop();
  });
  log_info("Training for ", impl_->options.length.count, is_epoch_based() ? " epochs" : " iterations", " on ", device(),
           " with ", at::get_num_threads(), " threads, ", epoch_length(), " batches an epoch, seed ", seed());
  log_info("Precision: ", precision().describe(device()));
  log_info("Hooks run in this order:", impl_->bus.describe());
  try {
    impl_->run_workflow(workflow);
  } catch (...) {
    impl_->error = std::current_exception();
    log_to_files(LogLevel::error, message_of(impl_->error));
    impl_->bus.emit(Event::on_exception);
    try {
      impl_->writer.wait();
    } catch (const std::exception& also) {
      log_warning(also.what());
    }
    throw;
  }
}

bool Runner::Impl::is_long_enough() const {
  return (options.length.by_epoch ? progress.epoch : progress.iter) >= options.length.count;
}

void Runner::Impl::run_workflow(const std::vector<Phase>& workflow) {
  model->train();
  bus.emit(Event::before_run);
  for (const auto& [id, state] : std::exchange(unclaimed_states, {})) {
    log_warning("The checkpoint has a state for ", id, ", and this run has no such hook");
  }
  if (!options.length.by_epoch) bus.emit(Event::before_epoch);
  // Only now, so that what a resumed run draws while it starts up is not missing from the sequence.
  restore_random_state(resumed_random_state, device);
  reach_safe_point();
  // As in mmcv, the last round of the workflow is finished, so that a val phase follows the last train phase.
  while (!stop_reason && !(is_long_enough() && progress.phase == 0 && progress.phase_steps == 0)) {
    const Phase& phase = workflow[progress.phase];
    if (progress.phase_steps >= phase.count || (phase.mode == Mode::train && is_long_enough())) {
      progress.phase = (progress.phase + 1) % std::ssize(workflow);
      progress.phase_steps = 0;
      continue;
    }
    if (phase.mode == Mode::val) {
      validate_phase(phase);
    } else if (options.length.by_epoch) {
      train_epoch(*phase.loader);
    } else {
      train_one_iter(*phase.loader);
    }
    reach_safe_point();
  }
  if (stop_reason) log_info("Stopping at ", runner.position(), ": ", *stop_reason);
  if (!options.length.by_epoch) bus.emit(Event::after_epoch);
  bus.emit(Event::after_run);
  reach_safe_point();
  writer.wait();
}

void Runner::Impl::train_on(Loader& loader) {
  if (positioned_loader != &loader) loader.start(pass(progress.epoch, progress.inner_iter));
  positioned_loader = &loader;
  fetch_batch(loader);
  is_in_train_iter = true;
  bus.emit(Event::before_train_iter);
  compute_losses();
  bus.emit(Event::after_train_iter);
  is_in_train_iter = false;
  ++progress.iter;
  ++progress.inner_iter;
}

void Runner::Impl::train_epoch(Loader& loader) {
  if (!progress.is_in_epoch) {
    progress.is_in_epoch = true;
    model->train();
    bus.emit(Event::before_train_epoch);
    reach_safe_point();
  }
  while (progress.inner_iter < progress.epoch_length) {
    if (stop_reason) return;
    train_on(loader);
    reach_safe_point();
  }
  --progress.inner_iter;  // As in mmcv, this event still sees the index of the last batch.
  bus.emit(Event::after_train_epoch);
  progress.finish_epoch();
  ++progress.phase_steps;
  positioned_loader = nullptr;
}

void Runner::Impl::train_one_iter(Loader& loader) {
  progress.is_in_epoch = true;
  train_on(loader);
  ++progress.phase_steps;
  if (progress.inner_iter < progress.epoch_length) return;
  progress.finish_epoch();
  positioned_loader = nullptr;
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
  Validation current{.length = plan.batches};
  const std::shared_ptr<LogBuffer::Window> averages = current.log_buffer.open_window();
  const ScopeExit restore([&, outer = std::tuple(validation, batch, outputs)] {
    std::tie(validation, batch, outputs) = outer;
    loader.stop();
    if (positioned_loader == &loader) positioned_loader = nullptr;
  });
  const EvalModeScope eval_mode(*model);
  const c10::NoGradGuard no_grad;
  validation = &current;

  bus.emit(Event::before_val_epoch, plan.epoch_fallback);
  for (int64_t done = 0; done < plan.batches; ++done) {
    const int64_t number = plan.first_batch + done;
    if (done == 0 || number % loader.size() == 0) loader.start(pass(number / loader.size(), number % loader.size()));
    current.inner_iter = done;
    fetch_batch(loader);
    bus.emit(Event::before_val_iter, plan.iter_fallback);
    plan.metrics.empty() ? compute_losses() : compute_predictions();
    for (const std::shared_ptr<Metric>& metric : plan.metrics) metric->add(outputs.predictions, batch);
    bus.emit(Event::after_val_iter, plan.iter_fallback);
  }
  metrics = averages->take();
  for (const std::shared_ptr<Metric>& metric : plan.metrics) {
    for (const auto& [name, score] : metric->finish()) metrics.set(name, score);
  }
  bus.emit(Event::after_val_epoch, plan.epoch_fallback);
}

Scalars Runner::evaluate(Loader& loader, const std::vector<std::shared_ptr<Metric>>& metrics) {
  if (mode() == Mode::val) throw Error("an evaluation cannot start inside another");
  if (loader.size() < 1) throw Error("the evaluation's loader has no batches");
  impl_->validate(loader, {.batches = loader.size(), .metrics = metrics});
  return impl_->metrics;
}

}  // namespace hookline
