#include <hookline/runner/checkpoint/snapshot.h>

#include <unordered_map>

#include <ATen/ops/empty.h>

#include <hookline/parallel/shards.h>

namespace hookline {
namespace {

constexpr int64_t kMostCopiedShardBytes = 256 << 20;

at::Tensor copy_to_cpu(const at::Tensor& live) {
  return at::empty(live.sizes(), live.scalar_type()).copy_(live.detach().to_dense());
}

}  // namespace

Value map_tensors(const Value& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.is(Value::Kind::tensor)) return change(value.tensor());
  if (value.is(Value::Kind::list)) {
    List items;
    for (const Value& item : value.list()) items.push_back(map_tensors(item, change));
    return {std::move(items), value.form()};
  }
  if (!value.is(Value::Kind::dict)) return value;
  Dict members;
  for (const auto& [key, member] : value.dict()) members.set(key, map_tensors(member, change));
  return {std::move(members), value.form()};
}

Snapshot Snapshot::take(const Value& contents, const Dict& local, const World& world) {
  int64_t shard_bytes = 0;
  map_tensors(contents, [&](const at::Tensor& live) {
    if (const at::Tensor shard = shard_behind(live); shard.defined() && shard.is_cpu())
      shard_bytes += static_cast<int64_t>(shard.nbytes());
    return live;
  });
  Snapshot snapshot{.has_live_shards = shard_bytes > kMostCopiedShardBytes};
  std::unordered_map<const void*, at::Tensor> copies;
  const auto copy = [&](const at::Tensor& live) {
    at::Tensor& known = copies[live.unsafeGetTensorImpl()];
    if (known.defined()) return known;
    const at::Tensor shard = shard_behind(live);
    if (!shard.defined()) return known = copy_to_cpu(live);
    const at::Tensor kept =
        snapshot.has_live_shards && shard.is_cpu() ? shard.detach().contiguous() : copy_to_cpu(shard);
    return known = snapshot.meta_tensors.emplace_back(meta_tensor_for(kept, live.sizes()));
  };
  if (world.rank() == 0) {
    snapshot.contents = map_tensors(contents, copy);
  } else {
    map_tensors(contents,
                [&](const at::Tensor& live) { return shard_behind(live).defined() ? copy(live) : at::Tensor(); });
  }
  if (world.size() > 1) snapshot.local = map_tensors(local, copy).dict();
  return snapshot;
}

}  // namespace hookline
