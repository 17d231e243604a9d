#include <hookline/runner/train_loop.h>

#include <hookline/core/scope_exit.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/stopwatch.h>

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

void TrainLoop::prepare(const std::vector<Phase>& workflow) {
  progress_.fit(check_workflow(workflow, runner_.world()), length_.by_epoch, workflow.size());
  progress_.updates = runner_.num_updates();
}

bool TrainLoop::is_long_enough() const {
  return (length_.by_epoch ? progress_.epoch : progress_.iter) >= length_.count;
}

void TrainLoop::run(const std::vector<Phase>& workflow, const std::function<void()>& once_started) {
  model_.module().train();
  bus_.emit(Event::before_run);
  if (!length_.by_epoch) bus_.emit(Event::before_epoch);
  once_started();
  recovery_.reach_safe_point();
  // As in mmcv, the last round of the workflow is finished, so that a val phase follows the last train phase.
  while (!state_.stop_reason && !(is_long_enough() && progress_.phase == 0 && progress_.phase_steps == 0)) {
    const Phase& phase = workflow[progress_.phase];
    if (progress_.phase_steps >= phase.count || (phase.mode == Mode::train && is_long_enough())) {
      progress_.phase = (progress_.phase + 1) % std::ssize(workflow);
      progress_.phase_steps = 0;
      continue;
    }
    if (phase.mode == Mode::val) {
      validate_phase(phase);
    } else if (length_.by_epoch) {
      train_epoch(*phase.loader);
    } else {
      train_one_iter(*phase.loader);
    }
    recovery_.reach_safe_point();
  }
  forward_.deferred().run();
  if (state_.stop_reason) log_info("Stopping at ", runner_.position(), ": ", *state_.stop_reason);
  if (!length_.by_epoch) bus_.emit(Event::after_epoch);
  bus_.emit(Event::after_run);
  recovery_.reach_last_safe_point();
}

void TrainLoop::train_epoch(Loader& loader) {
  train_loader_ = &loader;
  if (!progress_.is_in_epoch) {
    progress_.is_in_epoch = true;
    model_.module().train();
    bus_.emit(Event::before_train_epoch);
    recovery_.reach_safe_point();
  }
  while (progress_.inner_iter < progress_.epoch_length) {
    if (state_.stop_reason) return;
    train_on(loader);
    recovery_.reach_safe_point();
  }
  forward_.deferred().run();
  --progress_.inner_iter;  // As in mmcv, this event still sees the index of the last batch.
  bus_.emit(Event::after_train_epoch);
  progress_.finish_epoch();
  ++progress_.phase_steps;
  positioned_loader_ = nullptr;
}

void TrainLoop::train_one_iter(Loader& loader) {
  progress_.is_in_epoch = true;
  train_on(loader);
  ++progress_.phase_steps;
  if (progress_.inner_iter < progress_.epoch_length) return;
  progress_.finish_epoch();
  positioned_loader_ = nullptr;
}

void TrainLoop::train_on(Loader& loader) {
  if (positioned_loader_ != &loader) loader.start(pass_from(progress_.inner_iter));
  positioned_loader_ = train_loader_ = &loader;
  forward_.fetch_batch(loader);
  state_.is_in_train_iter = true;
  has_update_ = false;
  bus_.emit(Event::before_train_iter);
  forward_and_update_masters();
  recovery_.emit_after_train_iter();
  state_.is_in_train_iter = false;
  progress_.updates = runner_.num_updates() + (has_update_ ? 1 : 0);
  ++progress_.iter;
  ++progress_.inner_iter;
}

void TrainLoop::compute_losses() {
  const bool splits = micro_batches_.is_on() && !bus_.is_emitting(Event::before_backward);
  splits ? micro_batches_.compute_losses() : forward_.compute_losses();
}

// The update and the checkpoints look for changes themselves. This is for the hooks that read a master before those.
void TrainLoop::forward_and_update_masters() {
  if (!model_.precision().master_weights) return compute_losses();
  versions_before_forward_.clear();
  for (const Parameter& parameter : model_.parameters()) versions_before_forward_.push_back(parameter.value._version());
  compute_losses();
  for (const Parameter& parameter : model_.parameters()) {
    if (parameter.value._version() != versions_before_forward_[parameter.index]) parameter.update_master();
  }
}

void TrainLoop::record_update(std::function<UpdateReport()> outcome) {
  has_update_ = true;
  recovery_.note_update();
  forward_.deferred().add([this, outcome = std::move(outcome)] {
    last_update_ = outcome();
    if (last_update_.skipped()) ++state_.record.skipped_updates;
  });
}

const UpdateReport& TrainLoop::last_update() {
  forward_.deferred().run();
  return last_update_;
}

void TrainLoop::validate_phase(const Phase& phase) {
  const int64_t batches = length_.by_epoch ? phase.loader->size() : phase.count;
  validate(*phase.loader, {.first_batch = progress_.val_batches,
                           .batches = batches,
                           .epoch_fallback = length_.by_epoch ? Fallback::on : Fallback::off,
                           .iter_fallback = Fallback::on});
  progress_.val_batches += batches;
  progress_.phase_steps += length_.by_epoch ? 1 : phase.count;
}

void TrainLoop::validate(Loader& loader, const ValLoop::Plan& plan) {
  if (positioned_loader_ == &loader) positioned_loader_ = nullptr;
  const Stopwatch validating(state_.evaluation_seconds);
  val_loop_.run(loader, plan);
}

void TrainLoop::forward_without_grad(const std::function<bool()>& after_each) {
  if (train_loader_ == nullptr || val_loop_.plan() != nullptr)
    throw Error("forward_without_grad belongs after a training iteration or epoch");
  const ForwardPass::Nested nested(forward_);
  const ScopeExit stop([&] { train_loader_->stop(); });
  const c10::NoGradGuard no_grad;
  positioned_loader_ = nullptr;
  train_loader_->start(pass_from(0));
  for (int64_t done = 0; done < train_loader_->size(); ++done) {
    forward_.fetch_batch(*train_loader_);
    forward_.run_for_side_effects();
    if (!after_each()) return;
  }
}

}  // namespace hookline
