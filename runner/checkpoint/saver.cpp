#include <hookline/runner/checkpoint/saver.h>

#include <chrono>

#include <hookline/core/scope_exit.h>
#include <hookline/formats/atomic_file.h>
#include <hookline/runner/checkpoint/ancestry.h>
#include <hookline/runner/checkpoint/hook_tensors.h>
#include <hookline/runner/stopwatch.h>

namespace hookline {
namespace {

/// After a failure, a part that cannot be saved must not keep the weights from being saved.
void gather_part(const std::string& owner, const Runner& runner, RunFailure& failure,
                 const std::function<void()>& gather) {
  try {
    gather();
  } catch (...) {
    const std::string context = concat(owner, " failed to save its state at ", runner.position());
    if (!failure.error) rethrow_with_context(context);
    failure.inexact.push_back(concat(context, ": ", message_of(std::current_exception())));
  }
}

}  // namespace

void CheckpointSaver::continue_from(Dict ancestry, double saved_at) {
  ancestry_ = std::move(ancestry);
  saved_at_ = saved_at;
}

void CheckpointSaver::begin_run(const std::vector<std::filesystem::path>& sources,
                                const std::optional<ResumedFrom>& resumed) {
  const std::filesystem::path& folder = folders_.checkpoint_dir();
  std::error_code ignored;
  if (runner_.rank() == 0 && !folder.empty()) {
    folders_.previous_files().clear(folder, ancestry_, sources);
    const std::filesystem::path link = folder / "latest.pth";
    if (resumed && !std::filesystem::exists(link, ignored) &&
        std::filesystem::equivalent(resumed->file, folder / resumed->file.filename(), ignored))
      replace_symlink(link, resumed->file.filename());
  }
  // A run that was killed between writing its best and its last checkpoint still owes the last.
  if (std::filesystem::exists(folder / (runner_.checkpoint_name() + ".pth"), ignored))
    saved_iter_ = state_.progress.iter;
  saved_iter_ = std::stoll(runner_.world().broadcast(std::to_string(saved_iter_)));
}

void CheckpointSaver::request(CheckpointRequest request) {
  if (folders_.checkpoint_dir().empty() && !request.file.is_absolute()) {
    throw Error("there is no folder for a checkpoint; give the runner a work_dir");
  }
  request.file =
      folders_.checkpoint_dir() / (request.file.empty() ? runner_.checkpoint_name() + ".pth" : request.file.string());
  const auto same = std::ranges::find(requests_, request.file, &CheckpointRequest::file);
  if (same == requests_.end()) return requests_.push_back(std::move(request));
  same->save_optimizer = same->save_optimizer || request.save_optimizer;
  same->is_unscheduled = same->is_unscheduled && request.is_unscheduled;
  same->is_latest = same->is_latest || request.is_latest;
  same->on_written = [first = same->on_written, second = request.on_written] {
    if (first) first();
    if (second) second();
  };
}

Dict CheckpointSaver::gather_hook_states(RunFailure& failure) const {
  Dict states;
  for (const EventBus::NamedHook& named : bus_.hooks()) {
    gather_part(named.id, runner_, failure, [&] {
      State state;
      named.hook->serialize(state);
      if (!state.fields().empty()) states.set(named.id, state.fields());
    });
  }
  return states;
}

void CheckpointSaver::save(CheckpointWriter& writer, RunFailure& failure) {
  const Stopwatch saving(state_.checkpoint_seconds);
  const World& savers = writer.world();
  for (const CheckpointRequest& request : requests_)
    state_.record.add_checkpoint(request.file.lexically_proximate(folders_.checkpoint_dir()), state_.progress.iter);
  Checkpoint checkpoint = gather(savers.size(), failure);
  {
    open_checkpoint_ = &checkpoint;
    const ScopeExit close([&] { open_checkpoint_ = nullptr; });
    bus_.emit(Event::before_save_checkpoint);
  }
  // Last, so that they include whatever that event did.
  Dict hooks = gather_hook_states(failure);
  Dict own = checkpoint.other.at("hookline").dict();
  own.set("hook_tensors", describe_hook_tensors(hooks, model_.parameters()));
  own.set("hooks", hooks);
  own.set("random", model_.random_state().save());
  Value extra_state;
  gather_part("the model", runner_, failure, [&] { extra_state = model_.module().get_extra_state(); });
  if (!extra_state.is_null()) own.set("extra_state", extra_state);
  if (failure.error && !failure.inexact.empty()) {
    own.set("inexact", join(failure.inexact, "; "));
    // It neither replaces an exact checkpoint nor causes one to be deleted.
    requests_ = {{.file = folders_.checkpoint_dir() / (runner_.checkpoint_name() + ".pth"), .is_latest = false}};
    folders_.previous_files().release(requests_.front().file);
  }
  checkpoint.other.set("hookline", own);

  writer.wait();
  if (!failure.error)
    savers.barrier();  // So that all ranks start this write or none does, and they can still save together.
  for (const CheckpointRequest& request : requests_) {
    if (savers.rank() == 0) make_way_for(request, failure.inexact.empty());
    log_info("Saving ", request.file.string());
    if (request.is_latest) saved_iter_ = state_.progress.iter;
  }
  Dict buffers;
  for (const std::string& name : model_.parameters().buffers().keys()) {
    if (checkpoint.state_dict.contains(name)) buffers.set(name, checkpoint.state_dict.at(name));
  }
  hooks.set(kRunnerId, Dict{{"random", own.at("random")},
                            {"gradients", own.at("gradients")},
                            {"buffers", buffers},
                            {"extra_state", extra_state}});
  writer.submit(checkpoint, hooks, std::exchange(requests_, {}));
}

void CheckpointSaver::make_way_for(const CheckpointRequest& request, bool is_exact) {
  const bool replaces_own = is_exact && is_ancestor(request.file, ancestry_);
  if (!replaces_own) folders_.previous_files().claim(request.file);
  const std::filesystem::path link = request.file.parent_path() / "latest.pth";
  if (request.is_latest && request.file != link && !std::filesystem::is_symlink(link))
    folders_.previous_files().claim(link);
}

Checkpoint CheckpointSaver::gather(int ranks, RunFailure& failure) {
  Dict states;
  Dict configurations;
  for (const auto& named : model_.optimizers()) {
    gather_part("the optimizer", runner_, failure, [&] { states.set(named.first, named.second->state_dict()); });
    configurations.set(named.first, named.second->configuration());
  }
  Dict gradients;
  for (const Parameter& parameter : model_.parameters()) {
    if (parameter.grad().defined()) gradients.set(parameter.name, parameter.for_saving(parameter.grad()));
  }
  State position;
  state_.progress.serialize(position);
  position("seed", state_.seed)("metrics", state_.metrics);
  state_.record.serialize(position);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  saved_at_ = std::max(now.count(), saved_at_ + 1e-3);  // The clock of another machine may have been ahead.
  const bool is_unscheduled = std::ranges::any_of(requests_, &CheckpointRequest::is_unscheduled);

  // As mmcv does, "epoch" counts an epoch that has only begun.
  Checkpoint checkpoint{
      .meta = {{"epoch", state_.progress.epoch + (state_.progress.is_in_epoch ? 1 : 0)},
               {"iter", state_.progress.iter},
               {"seed", state_.seed},
               {"time", format_now("%c")},
               {"hookline_version", HOOKLINE_VERSION}},
      .state_dict = model_.parameters().state_dict_for_saving(),
      .other = {
          {"hookline",
           Dict{{"format", kCheckpointFormat},
                {"saved_at", saved_at_},
                {"run_id", folders_.run_id()},
                {"ancestry", ancestry_},
                {"is_unscheduled", is_unscheduled},
                {"stop_reason", state_.stop_reason && !runner_.is_interrupted() ? Value(*state_.stop_reason) : Value()},
                {"missed_events", List(failure.missed_events.begin(), failure.missed_events.end())},
                {"config", setup_.repeatable_config()},
                {"setup", setup_.setup()},
                {"progress", position.fields()},
                {"optimizer_options", configurations},
                {"gradients", gradients},
                {"world_size", ranks},
                {"is_sharded", model_.is_sharded()}}}}};
  for (const auto& [key, value] : setup_.meta()) checkpoint.meta.set(key, value);
  if (!states.empty()) checkpoint.optimizer = states.contains("") ? states.at("") : Value(states);
  return checkpoint;
}

}  // namespace hookline
