// What the ranks of a job agree on.

#include <hookline/parallel/strategies.h>
#include <hookline/parallel/sync_batch_norm.h>
#include <hookline/runner/random_state.h>
#include <hookline/runner/rank_values.h>
#include <hookline/runner/runner_impl.h>

namespace hookline {
namespace {

Dict describe_model(ParameterTable& parameters) {
  Dict tensors;
  const auto add = [&](const std::string& name, const at::Tensor& tensor) {
    tensors.set(name, concat('#', tensors.size(), ' ', tensor.scalar_type(), tensor.sizes(), tensor.strides(),
                             tensor.requires_grad() ? "" : " frozen"));
  };
  for (const Parameter& row : parameters) add(row.name, row.value);
  for (const auto& [name, buffer] : parameters.buffers()) add(name, buffer);
  return tensors;
}

Dict describe_options(const RunnerOptions& options, c10::Device device) {
  const ParallelOptions& parallel = options.parallel;
  return {{"hookline", HOOKLINE_VERSION},
          {"device", c10::DeviceTypeName(device.type(), /*lower_case=*/true)},
          {"length", concat(options.length.count, options.length.by_epoch ? " epochs" : " iterations")},
          {"sharding", static_cast<int>(parallel.sharding)},
          {"bucket_mb", parallel.bucket_mb},
          {"broadcast_buffers", parallel.broadcast_buffers},
          {"sync_bn", parallel.sync_bn}};
}

}  // namespace

void Runner::Impl::join_ranks() {
  if (world->rank() != 0) set_log_level(LogLevel::error);
  require_same(*world, without_keys(options.config, {"work_dir", "device", "seed", "custom_imports"}), "config");
  require_same(*world, describe_options(options, device), "set-up");
  require_same(*world, describe_model(parameters), "model");

  timestamp = world->broadcast(timestamp);
  run_id = world->broadcast(run_id);
  seed = std::stoull(world->broadcast(std::to_string(seed)));
  // As upstream, every rank draws what rank 0 draws, unless each is to have a seed of its own.
  const at::Tensor generator = save_random_state(at::kCPU).at("cpu").tensor();
  world->broadcast({generator});
  if (world->rank() != 0) at::manual_seed(seed + (options.parallel.diff_seed ? world->rank() : 0));
  if (!options.parallel.diff_seed) restore_random_state(Dict{{"cpu", generator}}, at::kCPU);

  std::vector<Parameter*> rows;
  for (Parameter& row : parameters) rows.push_back(&row);
  std::vector<at::Tensor> weights(rows.size());
  std::ranges::transform(rows, weights.begin(), &Parameter::value);
  world->broadcast(weights);
  broadcast_buffers();

  synchronized_norms = synchronize_batch_norms(*world, *model, options.parallel.sync_bn);
  strategy = options.parallel.sharding == Sharding::none ? make_ddp(*world, rows, options.parallel)
                                                         : make_fsdp(*world, *model, rows, options.parallel);
}

void Runner::Impl::broadcast_buffers() const {
  std::vector<at::Tensor> buffers;
  for (const auto& [name, buffer] : parameters.buffers()) buffers.push_back(buffer);
  world->broadcast(buffers);
}

void Runner::Impl::agree_on_requests() {
  if (world->size() == 1 || !world->any(stop_reason || !requested_checkpoints.empty())) return;
  List own;
  for (const CheckpointRequest& request : requested_checkpoints) {
    // The folder may have another name on another machine.
    const std::filesystem::path inside = request.file.lexically_relative(checkpoint_dir);
    const bool is_inside = !inside.empty() && checkpoint_dir / inside == request.file;
    own.emplace_back(List{(is_inside ? inside : request.file).string(), request.save_optimizer, request.is_latest,
                          request.is_unscheduled});
  }
  const Value stop = stop_reason ? Value(*stop_reason) : Value();
  stop_reason.reset();  // All take the lowest rank's.
  for (const Value& wishes : all_gather_values(*world, Dict{{"stop", stop}, {"checkpoints", own}})) {
    if (!wishes.at("stop").is_null()) runner.request_stop(wishes.at("stop").text());
    for (const Value& request : wishes.at("checkpoints").list()) {
      const List& fields = request.list();
      runner.request_checkpoint(
          {fields.at(0).text(), fields.at(1).boolean(), fields.at(2).boolean(), nullptr, fields.at(3).boolean()});
    }
  }
}

}  // namespace hookline
