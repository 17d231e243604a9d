// Gathering a run's state into a checkpoint.

#include <chrono>

#include <hookline/core/scope_exit.h>
#include <hookline/runner/checkpoint/ancestry.h>
#include <hookline/runner/random_state.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {

void Runner::request_checkpoint(CheckpointRequest request) {
  if (checkpoint_dir().empty() && !request.file.is_absolute()) {
    throw Error("there is no folder for a checkpoint; give the runner a work_dir");
  }
  request.file = checkpoint_dir() / (request.file.empty() ? checkpoint_name() + ".pth" : request.file.string());
  std::vector<CheckpointRequest>& requests = impl_->requested_checkpoints;
  const auto same = std::ranges::find(requests, request.file, &CheckpointRequest::file);
  if (same == requests.end()) return requests.push_back(std::move(request));
  same->save_optimizer = same->save_optimizer || request.save_optimizer;
  same->is_unscheduled = same->is_unscheduled && request.is_unscheduled;
  same->is_latest = same->is_latest || request.is_latest;
  same->on_written = [first = same->on_written, second = request.on_written] {
    if (first) first();
    if (second) second();
  };
}

void Runner::Impl::reach_safe_point() {
  is_at_safe_point = true;
  mark_safe_point();
  if (error) std::rethrow_exception(error);
  strategy->release_parameters();
  writer.poll();
  agree_on_requests();
  if (!requested_checkpoints.empty()) {
    save_requested(writer, *world);
    mark_safe_point();
  }
  is_at_safe_point = false;
}

Dict Runner::Impl::gather_hook_states() {
  Dict states;
  for (const auto& [id, hook] : bus.hooks()) {
    State state;
    try {
      hook->serialize(state);
      if (!state.fields().empty()) states.set(id, state.fields());
    } catch (...) {
      const std::string context = concat(id, " failed to save its state at ", runner.position());
      if (!error) rethrow_with_context(context);
      inexact.push_back(concat(context, ": ", message_of(std::current_exception())));
    }
  }
  return states;
}

void Runner::Impl::save_requested(CheckpointWriter& to, const World& savers) {
  Checkpoint checkpoint = gather_checkpoint(savers);
  {
    open_checkpoint = &checkpoint;
    const ScopeExit close([&] { open_checkpoint = nullptr; });
    bus.emit(Event::before_save_checkpoint);
  }
  // Last, so that they include whatever that event did.
  Dict hooks = gather_hook_states();
  Dict own = checkpoint.other.at("hookline").dict();
  own.set("hook_tensors", describe_hook_tensors(hooks, parameters));
  own.set("hooks", hooks);
  own.set("random", save_random_state(device));
  if (error && !inexact.empty()) {
    own.set("inexact", join(inexact, "; "));
    // It neither replaces an exact checkpoint nor causes one to be deleted.
    requested_checkpoints = {{.file = checkpoint_dir / (runner.checkpoint_name() + ".pth"), .is_latest = false}};
    previous_files->release(requested_checkpoints.front().file);
  }
  checkpoint.other.set("hookline", own);

  to.wait();
  if (!error) savers.barrier();  // So that all ranks start this write or none does, and they can still save together.
  for (const CheckpointRequest& request : requested_checkpoints) {
    if (savers.rank() == 0) make_way_for(request);
    log_info("Saving ", request.file.string());
    if (request.is_latest) saved_iter = progress.iter;
  }
  Dict buffers;
  for (const std::string& name : parameters.buffers().keys()) {
    if (checkpoint.state_dict.contains(name)) buffers.set(name, checkpoint.state_dict.at(name));
  }
  hooks.set(kRunnerId, Dict{{"random", own.at("random")}, {"gradients", own.at("gradients")}, {"buffers", buffers}});
  to.submit(checkpoint, hooks, std::exchange(requested_checkpoints, {}));
}

void Runner::Impl::make_way_for(const CheckpointRequest& request) {
  const bool replaces_own = inexact.empty() && is_ancestor(request.file, ancestry);
  if (!replaces_own) previous_files->claim(request.file);
  const std::filesystem::path link = request.file.parent_path() / "latest.pth";
  if (request.is_latest && request.file != link && !std::filesystem::is_symlink(link)) previous_files->claim(link);
}

Checkpoint Runner::Impl::gather_checkpoint(const World& savers) {
  Dict states;
  Dict configurations;
  for (const auto& [name, optimizer] : optimizers) {
    states.set(name, optimizer->state_dict());
    configurations.set(name, optimizer->configuration());
  }
  Dict gradients;
  for (const Parameter& row : parameters) {
    if (row.grad().defined()) gradients.set(row.name, row.for_saving(row.grad()));
  }
  State position;
  progress.serialize(position);
  position("seed", seed)("metrics", metrics);
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  saved_at = std::max(now.count(), saved_at + 1e-3);  // The clock of another machine may have been ahead.
  const bool is_unscheduled = std::ranges::any_of(requested_checkpoints, &CheckpointRequest::is_unscheduled);

  // As mmcv does, "epoch" counts an epoch that has only begun.
  Checkpoint checkpoint{
      .meta = {{"epoch", progress.epoch + (progress.is_in_epoch ? 1 : 0)},
               {"iter", progress.iter},
               {"seed", seed},
               {"time", format_now("%c")},
               {"hookline_version", HOOKLINE_VERSION}},
      .state_dict = parameters.state_dict_for_saving(),
      .other = {
          {"hookline", Dict{{"format", kCheckpointFormat},
                            {"saved_at", saved_at},
                            {"run_id", run_id},
                            {"ancestry", ancestry},
                            {"is_unscheduled", is_unscheduled},
                            {"stop_reason", stop_reason && !runner.is_interrupted() ? Value(*stop_reason) : Value()},
                            {"missed_events", List(missed_events.begin(), missed_events.end())},
                            {"config", repeatable_config},
                            {"setup", setup},
                            {"progress", position.fields()},
                            {"optimizer_options", configurations},
                            {"gradients", gradients},
                            {"world_size", savers.size()},
                            {"is_sharded", is_sharded()}}}}};
  for (const auto& [key, value] : meta) checkpoint.meta.set(key, value);
  if (!states.empty()) checkpoint.optimizer = states.contains("") ? states.at("") : Value(states);
  return checkpoint;
}

}  // namespace hookline
