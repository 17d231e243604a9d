// The keys of a config that concern several ranks.

#include <hookline/recipe/dialects/dialects.h>

namespace hookline {
namespace {

std::chrono::duration<double> read_seconds(const Config& config, const char* key,
                                           std::chrono::duration<double> fallback) {
  constexpr double kWeek = 7 * 24 * 3600;
  const double seconds = config.get(key, fallback.count());
  config.require(seconds >= 1 && seconds <= kWeek, key, "must be from 1 second to a week");
  return std::chrono::duration<double>(seconds);
}

void read_dist_params(const Config& config, RecipeSpec& spec) {
  const Config section = config.section("dist_params");
  spec.world.uses_nccl = section.choice("backend", {"nccl", "gloo"}) == "nccl";
  spec.asks_for_nccl = spec.world.uses_nccl && section.has("backend");
  spec.world.timeout = read_seconds(section, "timeout", spec.world.timeout);
  spec.world.heartbeat_timeout = read_seconds(section, "heartbeat_timeout", spec.world.heartbeat_timeout);
  read_port(config);
  section.reject_unread("dist_params");
}

void read_ddp(const Config& wrapper, ParallelOptions& parallel) {
  parallel.find_unused_parameters = wrapper.get("find_unused_parameters", parallel.find_unused_parameters);
  parallel.bucket_mb = wrapper.get_optional<double>("bucket_cap_mb").value_or(parallel.bucket_mb);
  wrapper.require(parallel.bucket_mb > 0, "bucket_cap_mb", "must be above 0");
}

void read_fsdp(const Config& wrapper, ParallelOptions& parallel) {
  const OrderedMap<Sharding> strategies{
      {"FULL_SHARD", Sharding::full}, {"SHARD_GRAD_OP", Sharding::gradients_and_state}, {"NO_SHARD", Sharding::none}};
  const bool is_named = wrapper.get_optional<std::string>("sharding_strategy").has_value();
  parallel.sharding = is_named ? strategies.at(wrapper.choice("sharding_strategy", strategies.keys())) : Sharding::full;
  parallel.cpu_offload = wrapper.get_optional<bool>("cpu_offload").value_or(false);
  wrapper.require(!parallel.cpu_offload || parallel.sharding != Sharding::none, "cpu_offload",
                  "moves shards, and NO_SHARD has none; choose another sharding_strategy");
}

}  // namespace

int read_port(const Config& config) {
  const Config section = config.section("dist_params");
  const int port = section.get("port", Membership::kDefaultPort);
  section.require(std::in_range<uint16_t>(port) && port > 0, "port", "must be from 1 to 65535");
  return port;
}

void translate_parallelism(const Config& config, RecipeSpec& spec) {
  read_dist_params(config, spec);
  ParallelOptions& parallel = spec.parallel;
  parallel.find_unused_parameters = config.get("find_unused_parameters", false);
  parallel.diff_seed = config.get("diff_seed", false);
  // EasyCV's is a switch, and mmengine's names one of two implementations.
  const bool names_one = config.peek().get("sync_bn").is(Value::Kind::text);
  parallel.sync_bn = names_one ? !config.choice("sync_bn", {"torch", "mmcv"}).empty()
                               : config.get_optional<bool>("sync_bn").value_or(false);

  const Config wrapper = config.section("model_wrapper_cfg");
  const std::string type = wrapper.choice("type", {"MMDistributedDataParallel", "DistributedDataParallel",
                                                   "MMFullyShardedDataParallel", "FullyShardedDataParallel"});
  // mmengine turns PyTorch's default off only in the wrapper that it chooses itself.
  const bool broadcasts =
      spec.dialect == "mmengine" && config.has("model_wrapper_cfg") && !contains(type, "FullySharded");
  parallel.broadcast_buffers = wrapper.get("broadcast_buffers", config.get("broadcast_buffers", broadcasts));
  contains(type, "FullySharded") ? read_fsdp(wrapper, parallel) : read_ddp(wrapper, parallel);
  wrapper.reject_unread(type);
}

}  // namespace hookline
