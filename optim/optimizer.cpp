#include <hookline/optim/optimizer.h>

#include <algorithm>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>

#include <hookline/optim/precision.h>

namespace hookline {
namespace {

/// PyTorch counts steps in a float, which is exact only this far.
constexpr int64_t kLargestFloatStep = int64_t{1} << 24;

/// A file does not name its optimizer, but each family of them has an option that the others lack.
void check_family(const Dict& defaults, const Value& saved) {
  for (const Value& group : saved.at("param_groups").list()) {
    for (const char* mark : {"dampening", "betas", "alpha", "eta", "trust_clip", "amsgrad", "lr_decay", "rho",
                             "momentum_decay", "lambd", "etas"}) {
      if (defaults.contains(mark) == group.dict().contains(mark)) continue;
      throw Error("it is of another type; use --load-from to keep the weights and start the optimizer afresh");
    }
  }
}

/// Adam's moments include its weight decay, and AdamW's do not.
void check_decay(const std::vector<ParamGroup>& groups, const List& saved) {
  constexpr const char* kKey = "decoupled_weight_decay";
  if (groups.empty() || saved.empty() || !groups.front().options.contains(kKey)) return;
  const Value& was_adamw = saved.front().get(kKey);
  if (was_adamw.is_null() || was_adamw == groups.front().options.at(kKey)) return;
  throw Error(concat("it is of another type, ", was_adamw == Value(true) ? "AdamW and not Adam" : "Adam and not AdamW",
                     "; use --load-from to keep the weights and start the optimizer afresh"));
}

ParamState restore_member(const ParamState& current, const Value& saved) {
  Parameter* parameter = current.parameter;
  ParamState state{.parameter = parameter, .is_gathered = current.is_gathered};
  if (saved.is_null()) return state;
  for (const auto& [name, entry] : saved.dict()) {
    if (name == "step") {
      state.steps = entry.is(Value::Kind::tensor) ? entry.tensor().item<int64_t>() : entry.integer();
    } else if (entry.is(Value::Kind::tensor) && entry.tensor().sizes() == parameter->value.sizes()) {
      state.buffer(name).copy_(state.is_gathered ? entry.tensor() : parameter->local_shard(entry.tensor()));
    } else if (entry.is(Value::Kind::tensor) && (saved.get("any_shape") == Value(true) || entry.tensor().dim() == 0)) {
      state.buffers.set(name, entry.tensor().to(parameter->weight().device()).clone());
    } else if (entry.is(Value::Kind::tensor)) {
      throw Error(concat(name, " of ", parameter->name, " is ", entry.describe(), ", not ", parameter->value.sizes()));
    }
  }
  if (!state.buffers.empty() && saved.get("step").is_null()) state.steps = 1;  // PyTorch's SGD does not count.
  return state;
}

Value save_member(const ParamState& state) {
  const auto type = state.steps < kLargestFloatStep ? at::kFloat : at::kDouble;
  Dict saved{{"step", at::scalar_tensor(state.steps, type)}};
  for (const auto& [name, buffer] : state.buffers) {
    const Parameter& parameter = *state.parameter;
    const bool is_like_weight = !state.is_gathered && buffer.sizes() == parameter.weight().sizes();
    const Value& entry = saved.set(name, is_like_weight ? parameter.for_saving(buffer) : buffer);
    if (entry.tensor().sizes() != parameter.value.sizes()) saved.set("any_shape", true);
  }
  return saved;
}

}  // namespace

const at::Tensor& ParamState::buffer(std::string_view name) {
  at::Tensor& tensor = buffers[name];
  if (!tensor.defined()) {
    const at::Tensor& weight = parameter->weight();
    tensor = is_gathered ? at::zeros(parameter->value.sizes(), weight.options().dtype(parameter->wide_type()))
                         : at::zeros_like(weight, parameter->wide_type());
  }
  return tensor;
}

Optimizer::Optimizer(Dict defaults) : defaults_(std::move(defaults)) {
  if (!defaults_.contains("lr")) throw Error("an optimizer's defaults must include \"lr\"");
}

void Optimizer::set_groups(std::vector<ParamGroup> groups) {
  groups_ = std::move(groups);
  configuration_.clear();
  for (ParamGroup& group : groups_) {
    group.options.set("initial_lr", group.lr());
    configuration_.emplace_back(group.options);
    for (ParamState& state : group.members) state.is_gathered = state.parameter->is_sharded() && !can_update_shards();
  }
}

void Optimizer::adopt(ParameterTable& table) {
  ParamGroup all{.options = defaults_};
  for (Parameter& parameter : table) all.members.push_back({&parameter});
  set_groups({std::move(all)});
}

void Optimizer::step() {
  const c10::NoGradGuard no_grad;
  for (ParamGroup& group : groups_) {
    for (ParamState& state : group.members) {
      Parameter& parameter = *state.parameter;
      parameter.accumulate_grad(/*in_fp32=*/true);
      if (!parameter.grad().defined()) continue;
      const at::Tensor weight =
          upcast(state.is_gathered ? parameter.full_tensor(parameter.weight()) : parameter.weight());
      update(weight, state.is_gathered ? parameter.full_tensor(parameter.grad()) : parameter.grad(), state, group);
      weight.is_same(parameter.weight()) ? parameter.copy_master_to_model() : parameter.set_weight(weight);
      ++state.steps;
    }
  }
}

void Optimizer::zero_grad() {
  for (const ParamGroup& group : groups_) {
    for (const ParamState& state : group.members) state.parameter->clear_grad();
  }
}

Value Optimizer::state_dict() {
  Dict states;
  List saved_groups;
  int64_t next_id = 0;
  for (const ParamGroup& group : groups_) {
    List ids;
    List names;
    for (const ParamState& state : group.members) {
      if (state.steps > 0) states.set(std::to_string(next_id), save_member(state));
      ids.emplace_back(next_id++);
      names.emplace_back(state.parameter->name);
    }
    Dict saved = group.options;
    saved.set("params", ids);
    saved.set("param_names", names);
    saved_groups.emplace_back(saved);
  }
  return Dict{{"state", Value(states, Value::Form::integer_keys)}, {"param_groups", saved_groups}};
}

OrderedMap<Optimizer::SavedMember> Optimizer::index_saved_members(const Value& saved) const {
  std::vector<std::string> own_names;
  std::vector<std::string> trainable;
  for (const ParamGroup& group : groups_) {
    for (const ParamState& state : group.members) {
      own_names.push_back(state.parameter->name);
      if (state.parameter->value.requires_grad()) trainable.push_back(state.parameter->name);
    }
  }
  OrderedMap<SavedMember> members;
  const List& groups = saved.at("param_groups").list();
  size_t count = 0;
  for (const Value& group : groups) count += group.at("params").list().size();
  // mmengine's constructors leave frozen parameters out.
  if (count == trainable.size() && count > 0 && groups.front().get("param_names").is_null()) own_names = trainable;
  for (size_t group = 0; group < groups.size(); ++group) {
    const List& ids = groups[group].at("params").list();
    const Value& names = groups[group].get("param_names");
    const bool is_named = names.is(Value::Kind::list) && names.list().size() == ids.size();
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!is_named && members.size() == own_names.size()) throw Error("it has more parameters than the model");
      const std::string& name = is_named ? names.list()[i].text() : own_names[members.size()];
      members.set(name.starts_with("module.") && !std::ranges::count(own_names, name) ? name.substr(7) : name,
                  {group, saved.at("state").get(std::to_string(ids[i].integer()))});
    }
    if (!is_named && group + 1 == groups.size() && members.size() < own_names.size()) {
      throw Error(concat("it has ", members.size(), " parameters and the model has ", own_names.size()));
    }
  }
  return members;
}

void Optimizer::load_state_dict(const Value& saved, const Value& saved_configuration) {
  check_family(defaults_, saved);
  check_decay(groups_, saved.at("param_groups").list());
  const OrderedMap<SavedMember> members = index_saved_members(saved);
  std::vector<ParamGroup> restored = groups_;
  for (ParamGroup& group : restored) {
    for (ParamState& state : group.members) {
      const SavedMember* member = members.find(state.parameter->name);
      state = restore_member(state, member != nullptr ? member->state : Value());
    }
  }
  groups_ = std::move(restored);
  restore_options(members, saved, saved_configuration);
}

void Optimizer::restore_options(const OrderedMap<SavedMember>& members, const Value& saved,
                                const Value& saved_configuration) {
  for (size_t index = 0; index < groups_.size(); ++index) {
    if (groups_[index].members.empty()) continue;
    const SavedMember* first = members.find(groups_[index].members.front().parameter->name);
    if (first == nullptr) continue;
    restore_options(index, saved.at("param_groups").list()[first->group],
                    saved_configuration.is_null() ? Value() : saved_configuration.list().at(first->group));
  }
}

void Optimizer::restore_options(size_t group, const Value& saved_options, const Value& saved_configuration) {
  for (const auto& [key, option] : saved_options.dict()) {
    const bool is_unchanged = !saved_configuration.is_null() && key != "params" && key != "param_names" &&
                              saved_configuration.get(key) == configuration_[group].get(key);
    // Lamb counts its steps in the group.
    if (is_unchanged || key == "step") groups_[group].options.set(key, option);
  }
}

}  // namespace hookline
