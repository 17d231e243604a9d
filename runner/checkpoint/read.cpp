// Reading our checkpoints, and other trainers' under the names that the model itself has.

#include <algorithm>

#include <hookline/formats/pth.h>
#include <hookline/runner/checkpoint.h>
#include <hookline/runner/checkpoint/weight_names.h>

namespace hookline {
namespace {

constexpr std::string_view kParallelPrefix = "module.";

bool has_tensors(const Value& value) {
  return value.is(Value::Kind::dict) &&
         std::ranges::any_of(value.dict(), [](const Dict::Item& item) { return item.second.is(Value::Kind::tensor); });
}

/// mmcv's EMAHook names its buffers "ema_" and the parameter's name, with underscores for its dots.
std::string uncompiled_name(const std::string& name) {
  constexpr std::string_view kInEmaName = "_orig_mod_";
  std::string plain = without_compile_prefix(name);
  const bool is_ema = plain.starts_with("ema_") || plain.starts_with("module.ema_");
  for (size_t at = 0; is_ema && (at = plain.find(kInEmaName, at)) != std::string::npos;)
    plain.erase(at, kInEmaName.size());
  return plain;
}

/// Only a "module." before every name is surely a wrapper's. For any other, see `under_names_of`.
Dict unwrapped_weights(const Dict& weights) {
  Dict plain;
  for (const auto& [name, weight] : weights) {
    const std::string shorter = uncompiled_name(name);
    plain.set(weights.contains(shorter) || plain.contains(shorter) ? name : shorter, weight);
  }
  const auto is_wrapped = [](const Dict::Item& item) { return item.first.starts_with(kParallelPrefix); };
  while (!plain.empty() && std::ranges::all_of(plain, is_wrapped)) {
    Dict inner;
    for (const auto& [name, weight] : plain) inner.set(name.substr(kParallelPrefix.size()), weight);
    plain = inner;
  }
  return plain;
}

/// What the other parts of a checkpoint call a weight, as `weights` calls it.
std::string name_among(const Dict& weights, const std::string& name) {
  std::string plain = without_compile_prefix(name);
  while (!weights.contains(plain) && plain.starts_with(kParallelPrefix)) plain.erase(0, kParallelPrefix.size());
  return weights.contains(plain) ? plain : name;
}

/// One optimizer's state, or a dict of those.
Value unwrapped_optimizer(const Value& saved, const Dict& weights) {
  if (!saved.is(Value::Kind::dict)) return saved;
  Dict state = saved.dict();
  if (!saved.get("param_groups").is(Value::Kind::list)) {
    for (auto& [name, inner] : state) {
      if (!inner.get("param_groups").is_null()) inner = unwrapped_optimizer(inner, weights);
    }
    return {state, saved.form()};
  }
  List groups = saved.at("param_groups").list();
  for (Value& group : groups) {
    if (!group.get("param_names").is(Value::Kind::list)) continue;
    List names = group.at("param_names").list();
    for (Value& name : names) {
      if (name.is(Value::Kind::text)) name = name_among(weights, name.text());
    }
    Dict options = group.dict();
    options.set("param_names", names);
    group = options;
  }
  state.set("param_groups", groups);
  return state;
}

/// mmengine's averaged model has the weights under a "module." of its own.
Dict unwrapped_ema(const Dict& saved, const Dict& weights) {
  Dict plain;
  for (const auto& [name, value] : saved) {
    const std::string own = name_among(weights, name);
    plain.set(name.starts_with(kParallelPrefix) && weights.contains(own) ? concat(kParallelPrefix, own) : name, value);
  }
  return plain;
}

void remove_wrappers(Checkpoint& checkpoint) {
  checkpoint.state_dict = unwrapped_weights(checkpoint.state_dict);
  checkpoint.optimizer = unwrapped_optimizer(checkpoint.optimizer, checkpoint.state_dict);
  if (const Value* ema = checkpoint.other.find("ema_state_dict"); ema != nullptr && has_tensors(*ema))
    checkpoint.other.set("ema_state_dict", unwrapped_ema(ema->dict(), checkpoint.state_dict));
}

}  // namespace

Checkpoint Checkpoint::read(const std::filesystem::path& file) { return read(file, Tensors::load); }

Checkpoint Checkpoint::read(const std::filesystem::path& file, Tensors tensors) {
  const Value root = read_pth(file, tensors);
  for (const char* key : {"state_dict", "model", "model_state_dict"}) {
    if (!has_tensors(root.get(key))) continue;
    Checkpoint checkpoint{.state_dict = root.at(key).dict(), .optimizer = root.get("optimizer"), .other = root.dict()};
    if (root.get("meta").is(Value::Kind::dict)) checkpoint.meta = root.at("meta").dict();
    for (const char* taken : {key, "meta", "optimizer"}) checkpoint.other.erase(taken);
    // Our own names are the model's, even if it has a child called "module".
    if (root.get("hookline").is_null()) remove_wrappers(checkpoint);
    return checkpoint;
  }
  if (has_tensors(root)) return {.state_dict = unwrapped_weights(root.dict())};
  throw Error(concat(file.string(),
                     ": holds no weights at its top or under \"state_dict\"; if it is a whole pickled "
                     "model, save model.state_dict() instead"));
}

}  // namespace hookline
