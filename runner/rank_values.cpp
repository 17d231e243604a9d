#include <hookline/runner/rank_values.h>

#include <hookline/core/json.h>
#include <hookline/formats/torch_pickle.h>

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
  std::vector<Value> values;
  for (std::string& bytes : world.all_gather(encode_torch_pickle(value).bytes))
    values.push_back(unpickle(std::move(bytes)));
  return values;
}

void require_same(const World& world, const Value& value, const std::string& what) {
  const std::vector<std::string> changes = differences(broadcast_value(world, value), value);
  if (changes.empty()) return;
  throw ConfigError(
      concat("its ", what, " differs from rank 0's; start every rank with the same:\n  ", join(changes, "\n  ", 20)));
}

}  // namespace hookline
