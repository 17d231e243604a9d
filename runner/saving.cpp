// Gathering a run's state into a checkpoint.

#include <chrono>

#include <hookline/core/scope_exit.h>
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
  same->is_latest = same->is_latest || request.is_latest;
  same->on_written = [first = same->on_written, second = request.on_written] {
    if (first) first();
    if (second) second();
  };
}

void Runner::Impl::reach_safe_point() {
  strategy->release_parameters();
  writer.poll();
  agree_on_requests();
  if (requested_checkpoints.empty()) return;
  Checkpoint checkpoint = gather_checkpoint();
  {
    open_checkpoint = &checkpoint;
    const ScopeExit close([&] { open_checkpoint = nullptr; });
    bus.emit(Event::before_save_checkpoint);
  }
  // Last, so that they include whatever that event did.
  Dict hooks;
  for (const auto& [id, hook] : bus.hooks()) {
    State state;
    try {
      hook->serialize(state);
    } catch (...) {
      rethrow_with_context(concat(id, " failed to save its state at ", runner.position()));
    }
    if (!state.fields().empty()) hooks.set(id, state.fields());
  }
  Dict own = checkpoint.other.at("hookline").dict();
  own.set("hooks", hooks);
  own.set("random", save_random_state(device));
  checkpoint.other.set("hookline", own);

  for (const CheckpointRequest& request : requested_checkpoints) {
    log_info("Saving ", request.file.string());
    if (request.is_latest) saved_iter = progress.iter;
  }
  Dict buffers;
  for (const std::string& name : parameters.buffers().keys()) {
    if (checkpoint.state_dict.contains(name)) buffers.set(name, checkpoint.state_dict.at(name));
  }
  hooks.set(kRunnerId, Dict{{"random", own.at("random")}, {"gradients", own.at("gradients")}, {"buffers", buffers}});
  writer.submit(checkpoint, hooks, std::exchange(requested_checkpoints, {}));
}

Checkpoint Runner::Impl::gather_checkpoint() {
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

  // As mmcv does, "epoch" counts an epoch that has only begun.
  Checkpoint checkpoint{.meta = {{"epoch", progress.epoch + (progress.is_in_epoch ? 1 : 0)},
                                 {"iter", progress.iter},
                                 {"seed", seed},
                                 {"time", format_now("%c")},
                                 {"hookline_version", HOOKLINE_VERSION}},
                        .state_dict = parameters.state_dict_for_saving(),
                        .other = {{"hookline", Dict{{"format", kCheckpointFormat},
                                                    {"saved_at", now.count()},
                                                    {"config", options.config},
                                                    {"progress", position.fields()},
                                                    {"optimizer_options", configurations},
                                                    {"gradients", gradients},
                                                    {"world_size", world->size()},
                                                    {"is_sharded", is_sharded()}}}}};
  for (const auto& [key, value] : meta) checkpoint.meta.set(key, value);
  if (!states.empty()) checkpoint.optimizer = states.contains("") ? states.at("") : Value(states);
  return checkpoint;
}

}  // namespace hookline
