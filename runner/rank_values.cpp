#include <hookline/runner/rank_values.h>

#include <ATen/ATen.h>

#include <hookline/core/json.h>
#include <hookline/formats/torch_pickle.h>
#include <hookline/parallel/bytes.h>
#include <hookline/runner/checkpoint/snapshot.h>

namespace hookline {
namespace {

void find_changes(const Value& before, const Value& now, const std::string& path, std::vector<std::string>& changes) {
  if (before == now) return;
  if (before.is(Value::Kind::dict) && now.is(Value::Kind::dict)) {
    Dict all = before.dict();
    for (const auto& [key, member] : now.dict()) all.set(key, member);
    for (const std::string& key : all.keys()) {
      find_changes(before.get(key), now.get(key), path.empty() ? key : concat(path, '.', key), changes);
    }
  } else if (to_json(before) != to_json(now)) {  // A NaN equals nothing.
    changes.push_back(concat(path, ": ", to_json(before).substr(0, 200), " -> ", to_json(now).substr(0, 200)));
  }
}

}  // namespace

std::vector<std::string> differences(const Value& before, const Value& now) {
  std::vector<std::string> changes;
  find_changes(before, now, "", changes);
  return changes;
}

Value without_keys(const Value& config, const std::vector<std::string>& keys) {
  if (!config.is(Value::Kind::dict)) return config;
  Dict rest = config.dict();
  for (const std::string& key : keys) rest.erase(key);
  return rest;
}

Value broadcast_value(const World& world, const Value& value) {
  return world.size() == 1 ? value : unpickle(world.broadcast(encode_torch_pickle(value).bytes));
}

std::vector<Value> all_gather_values(const World& world, const Value& value) {
  if (world.size() == 1) return {map_tensors(value, [](const at::Tensor& tensor) { return tensor.cpu(); })};
  const EncodedPickle own = encode_torch_pickle(value);
  // The tensors' bytes travel as one, after a table of where each ends.
  std::vector<at::Tensor> pieces{at::empty({0}, at::kByte)};
  List ends;
  for (int64_t end = 0; const at::Tensor& tensor : own.storages) {
    pieces.push_back(bytes_of(tensor.cpu()));
    ends.emplace_back(end += pieces.back().numel());
  }
  const std::vector<std::string> tables = world.all_gather(encode_torch_pickle(ends).bytes);
  const std::vector<at::Tensor> data = world.all_gather(at::cat(pieces));
  std::vector<Value> values;
  for (std::string& bytes : world.all_gather(own.bytes)) {
    const size_t rank = values.size();
    const Value table = unpickle(tables[rank]);
    values.push_back(unpickle(std::move(bytes), [&](const StorageRef& storage) {
      const int64_t end = table.list().at(std::stoull(storage.key)).integer();
      return data[rank].slice(0, end - static_cast<int64_t>(storage.bytes), end).clone();
    }));
  }
  return values;
}

void require_same(const World& world, const Value& value, const std::string& what) {
  const std::vector<std::string> changes = differences(broadcast_value(world, value), value);
  if (changes.empty()) return;
  throw ConfigError(
      concat("its ", what, " differs from rank 0's; start every rank with the same:\n  ", join(changes, "\n  ", 20)));
}

}  // namespace hookline
