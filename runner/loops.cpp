// The epoch-based and the iteration-based loop.

#include <ATen/Parallel.h>

#include <hookline/core/scope_exit.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/runner/heap.h>
#include <hookline/runner/random_state.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

/// Returns the length of a training epoch.
int64_t check_workflow(const std::vector<Phase>& workflow, const World& world) {
  int64_t length = 0;
  for (const Phase& phase : workflow) {
    if (!phase.loader || phase.count < 1) throw ConfigError("each phase needs a loader and a count of at least 1");
    phase.loader->split(world.rank(), world.size());
    require_same(world, Dict{{"batches", phase.loader->size()}}, "data");
    if (phase.loader->size() < 1) throw Error("a loader has no batches; lower the batch size, or turn drop_last off");
    if (phase.mode != Mode::train) continue;
    if (length > 0 && length != phase.loader->size()) throw ConfigError("train phases must have loaders of one length");
    length = phase.loader->size();
  }
  if (length == 0) throw ConfigError("the workflow needs a train phase");
  return length;
}

}  // namespace

void Runner::run(std::shared_ptr<Loader> train) { run({{Mode::train, 1, std::move(train)}}); }

void Runner::run(std::vector<Phase> workflow) {
  if (impl_->has_run) throw Error("a runner runs once; make another, and resume it from a checkpoint");
  impl_->progress.fit(check_workflow(workflow, world()), is_epoch_based(), workflow.size());
  load_pretrained();
  impl_->has_run = true;
  require_same(world(), Dict{{"iterations done", iter()}, {"precision", precision().level}}, "starting point");
  impl_->begin_run();
  const ScopeExit end_threads([&] {
    for (const Phase& phase : workflow) phase.loader->stop();
  });
  log_info("Training for ", impl_->options.length.count, is_epoch_based() ? " epochs" : " iterations", " on ", device(),
           " with ", at::get_num_threads(), " threads, ", epoch_length(), " batches an epoch, seed ", seed());
  if (world().is_launched())
    log_info("Ranks: ", world_size(), " on ", world().backend(), ", under ", strategy().describe());
  log_info("Precision: ", precision().describe(device()));
  log_info("Hooks run in this order:", describe_hooks());
  impl_->bus.catch_with(std::bind_front(&Impl::goes_on_after, impl_.get()));
  const ScopeExit stop_catching([&] { impl_->bus.catch_with(nullptr); });
  try {
    impl_->run_workflow(workflow);
  } catch (...) {
    impl_->fail_with(std::current_exception());
    impl_->bus.emit(Event::on_exception);
    impl_->save_after_failure();
  }
  for (const std::function<void()>& callable : std::exchange(impl_->exit_callables, {})) {
    try {
      callable();
    } catch (...) {
      log_warning("A callable failed at the end of the run: ", message_of(std::current_exception()));
    }
  }
  if (impl_->error) std::rethrow_exception(impl_->error);
}

void Runner::Impl::begin_run() {
  std::error_code ignored;
  if (world->rank() == 0 && !checkpoint_dir.empty()) {
    for (const PretrainedWeights& weights : model->pretrained()) sources.emplace_back(weights.checkpoint);
    previous_files->clear(checkpoint_dir, ancestry, sources);
    const std::filesystem::path link = checkpoint_dir / "latest.pth";
    if (resumed && !std::filesystem::exists(link, ignored) &&
        std::filesystem::equivalent(resumed->file, checkpoint_dir / resumed->file.filename(), ignored))
      replace_symlink(link, resumed->file.filename());
  }
  // A run that was killed between writing its best and its last checkpoint still owes the last.
  if (std::filesystem::exists(checkpoint_dir / (runner.checkpoint_name() + ".pth"), ignored))
    saved_iter = progress.iter;
  saved_iter = std::stoll(world->broadcast(std::to_string(saved_iter)));
  describe_setup();
  const bool differs = resumed && report_differences(*resumed);
  settle_config(resumed && resumed->is_exact && !differs);
}

bool Runner::Impl::is_long_enough() const {
  return (options.length.by_epoch ? progress.epoch : progress.iter) >= options.length.count;
}

void Runner::Impl::run_workflow(const std::vector<Phase>& workflow) {
  release_freed_memory();  // Of files that were loaded, and of weights that were sharded.
  model->train();
  bus.emit(Event::before_run);
  for (const auto& [id, state] : std::exchange(unclaimed_states, {})) {
    log_warning("The checkpoint has a state for ", id, ", and this run has no such hook");
  }
  hook_tensors.forget();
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
  is_at_safe_point = true;
  writer.wait();
  world->barrier();  // No rank reports success before the last checkpoint is on disk.
}

// The update and the checkpoints look for changes themselves. This is for the hooks that read a master before those.
void Runner::Impl::forward_and_update_masters() {
  if (!precision.master_weights) return compute_losses();
  versions_before_forward.clear();
  for (const Parameter& parameter : parameters) versions_before_forward.push_back(parameter.value._version());
  compute_losses();
  for (const Parameter& parameter : parameters) {
    if (parameter.value._version() != versions_before_forward[parameter.index]) parameter.update_master();
  }
}

void Runner::Impl::train_on(Loader& loader) {
  if (positioned_loader != &loader) loader.start(pass(progress.epoch, progress.inner_iter));
  positioned_loader = train_loader = &loader;
  fetch_batch(loader);
  is_in_train_iter = true;
  bus.emit(Event::before_train_iter);
  forward_and_update_masters();
  bus.emit(Event::after_train_iter, Fallback::on, [this, writes = count_writes()](Hook* /*hook*/) {
    is_updated = is_updated || has_begun_backward || count_writes() != writes;
  });
  is_in_train_iter = has_begun_backward = is_updated = false;
  ++progress.iter;
  ++progress.inner_iter;
}

void Runner::Impl::train_epoch(Loader& loader) {
  train_loader = &loader;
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

}  // namespace hookline
