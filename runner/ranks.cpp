#include <hookline/runner/ranks.h>

#include <hookline/core/version.h>
#include <hookline/runner/rank_values.h>

namespace hookline {

void require_same_options(const World& world, const RunnerOptions& options, c10::Device device) {
  require_same(world, without_keys(options.config, {"work_dir", "device", "seed", "custom_imports"}), "config");
  const ParallelOptions& parallel = options.parallel;
  require_same(world,
               Dict{{"hookline", HOOKLINE_VERSION},
                    {"device", c10::DeviceTypeName(device.type(), /*lower_case=*/true)},
                    {"length", concat(options.length.count, options.length.by_epoch ? " epochs" : " iterations")},
                    {"sharding", static_cast<int>(parallel.sharding)},
                    {"bucket_mb", parallel.bucket_mb},
                    {"broadcast_buffers", parallel.broadcast_buffers},
                    {"sync_bn", parallel.sync_bn},
                    {"micro_batch", options.micro_batch.is_auto ? Value("auto") : Value(options.micro_batch.size)}},
               "set-up");
}

uint64_t share_random_state(const World& world, const RandomState& random, uint64_t seed, bool diff_seed) {
  seed = std::stoull(world.broadcast(std::to_string(seed)));
  const RandomState on_host{at::kCPU, random.others};
  const Value of_rank_0 = all_gather_values(world, world.rank() == 0 ? Value(on_host.save()) : Value()).front();
  if (world.rank() != 0) random.seed(seed + (diff_seed ? world.rank() : 0));
  if (!diff_seed) on_host.restore(of_rank_0);
  return seed;
}

void share_requests(Runner& runner, std::optional<std::string>& stop_reason,
                    const std::vector<CheckpointRequest>& checkpoints) {
  const World& world = runner.world();
  if (world.size() == 1 || !world.any(stop_reason || !checkpoints.empty())) return;
  List own;
  for (const CheckpointRequest& request : checkpoints) {
    // The folder may have another name on another machine.
    const std::filesystem::path inside = request.file.lexically_relative(runner.checkpoint_dir());
    const bool is_inside = !inside.empty() && runner.checkpoint_dir() / inside == request.file;
    own.emplace_back(List{(is_inside ? inside : request.file).string(), request.save_optimizer, request.is_latest,
                          request.is_unscheduled});
  }
  const Value stop = stop_reason ? Value(*stop_reason) : Value();
  stop_reason.reset();
  for (const Value& wishes : all_gather_values(world, Dict{{"stop", stop}, {"checkpoints", own}})) {
    if (!wishes.at("stop").is_null()) runner.request_stop(wishes.at("stop").text());
    for (const Value& request : wishes.at("checkpoints").list()) {
      const List& fields = request.list();
      runner.request_checkpoint(
          {fields.at(0).text(), fields.at(1).boolean(), fields.at(2).boolean(), nullptr, fields.at(3).boolean()});
    }
  }
}

}  // namespace hookline
