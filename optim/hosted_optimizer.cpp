#include <hookline/optim/hosted_optimizer.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include <c10/core/GradMode.h>

#include <hookline/optim/precision.h>

namespace hookline {
namespace {

constexpr const char* kStartAfresh = "; use --load-from to keep the weights and start the optimizer afresh";

/// A copy that is in no use while the optimizer does not step: of a gathered weight, or of a half one without a master.
bool is_lent_a_copy(const ParamState& member) {
  return member.is_gathered || c10::isReducedFloatingType(member.parameter->weight().scalar_type());
}

/// A frozen weight is not gathered.
at::Tensor weight_to_lend(const ParamState& member) {
  const Parameter& parameter = *member.parameter;
  if (member.is_gathered && !parameter.value.requires_grad()) return parameter.value.detach();
  const at::Tensor weight = upcast(parameter.weight().detach());
  return member.is_gathered ? parameter.full_tensor(weight) : weight;
}

/// In torch.optim, these are single numbers, whatever the parameter's shape.
bool is_per_element(std::string_view key, const Value& entry) {
  return entry.is(Value::Kind::tensor) && key != "step" && key != "mu_product" && key != "mu" && key != "eta";
}

bool is_list_of_members(std::string_view key) { return key == "params" || key == "param_names"; }

}  // namespace

std::vector<ParamGroup> HostedOptimizer::own_groups(ParameterTable& table) {
  std::unordered_map<const void*, Parameter*> parameters;
  for (Parameter& parameter : table) parameters[parameter.value.unsafeGetTensorImpl()] = &parameter;
  std::vector<ParamGroup> own;
  for (const std::vector<at::Tensor>& tensors : grouped_tensors()) {
    own.push_back({.options = agreed_.emplace_back(get_options(own.size()))});
    for (const at::Tensor& tensor : tensors) {
      Parameter* parameter = parameters[tensor.unsafeGetTensorImpl()];
      if (parameter == nullptr) {
        throw Error(concat("the optimizer holds a tensor of shape ", tensor.sizes(),
                           " that is no parameter of the model; make it one, in a module around the model if need be"));
      }
      own.back().members.push_back({parameter});
    }
  }
  return own;
}

void HostedOptimizer::bind() {
  if (!loans_.empty()) return;
  std::vector<at::Tensor> tensors;
  for (ParamGroup& group : groups()) {
    for (ParamState& member : group.members) {
      const Parameter& parameter = *member.parameter;
      const bool is_plain = !parameter.master.defined() && !is_lent_a_copy(member);
      tensors.push_back(
          is_plain ? parameter.value
                   : weight_to_lend(member).variable_data().set_requires_grad(parameter.value.requires_grad()));
      loans_.push_back({&member, tensors.back()});
    }
  }
  const States before = agreed_.empty() ? States() : get_states();
  hold(tensors);
  if (!std::ranges::all_of(before.first, &Dict::empty)) load_states(before);
  while (agreed_.size() < groups().size()) agreed_.push_back(get_options(agreed_.size()));
}

void HostedOptimizer::exchange_options() {
  for (size_t group = 0; group < agreed_.size(); ++group) {
    Dict& ours = groups()[group].options;
    Dict theirs = get_options(group);
    for (const auto& [key, value] : ours) {
      const Value* agreed = agreed_[group].find(key);
      if (key == "initial_lr" || (agreed != nullptr && *agreed == value)) continue;
      set_option(group, key, theirs.set(key, value));
    }
    for (const auto& [key, value] : theirs) {
      if (key != "initial_lr") ours.set(key, value);
    }
    agreed_[group] = std::move(theirs);
  }
}

void HostedOptimizer::lend() const {
  for (const auto& [member, held] : loans_) {
    Parameter& parameter = *member->parameter;
    parameter.accumulate_grad(/*in_fp32=*/true);
    if (held.is_same(parameter.value)) continue;
    held.set_data(weight_to_lend(*member));
    held.mutable_grad() = member->is_gathered ? parameter.full_tensor(parameter.grad()) : parameter.grad();
  }
}

void HostedOptimizer::take_back() const {
  for (const auto& [member, held] : loans_) {
    const Parameter& parameter = *member->parameter;
    if (held.is_same(parameter.value)) continue;
    held.mutable_grad().reset();
    if (!parameter.value.requires_grad()) continue;
    parameter.set_weight(held);
    if (member->is_gathered) held.set_data(held.new_zeros({}).expand(held.sizes()));  // Frees the copy.
  }
}

int64_t HostedOptimizer::count_writes() const {
  int64_t writes = 0;
  for (const Loan& loan : loans_) writes += loan.held._version();
  return writes;
}

void HostedOptimizer::step() {
  const c10::NoGradGuard no_grad;
  bind();
  exchange_options();
  lend();
  const Objective objective = std::exchange(objective_, {});
  // Most optimizers call their closure once before they move, for the gradients that are there already.
  const auto closure = [&, is_first = true, writes = count_writes()]() mutable {
    if (std::exchange(is_first, false) && count_writes() == writes) return objective.loss;
    take_back();
    const double loss = [&] {
      const c10::AutoGradMode with_grad(true);
      return objective.evaluate_again();
    }();
    lend();
    return loss;
  };
  step_held(objective.evaluate_again ? Closure(closure) : nullptr);
  take_back();
  exchange_options();
}

void HostedOptimizer::update(const at::Tensor& /*weight*/, const at::Tensor& /*grad*/, ParamState& /*state*/,
                             const ParamGroup& /*group*/) {
  throw Error("a hosted optimizer updates all its parameters in step()");
}

Value HostedOptimizer::state_dict() {
  bind();
  exchange_options();
  Dict by_index;
  auto [states, rest] = get_states();
  for (size_t index = 0; index < loans_.size(); ++index) {
    const auto& [member, held] = loans_[index];
    for (auto& [key, entry] : states[index]) {
      if (!member->is_gathered && is_per_element(key, entry) && entry.tensor().sizes() == held.sizes())
        entry = member->parameter->for_saving(entry.tensor());
    }
    if (!states[index].empty()) by_index.set(std::to_string(index), states[index]);
  }
  Dict saved = Optimizer::state_dict().dict();
  saved.set("state", Value(by_index, Value::Form::integer_keys));
  saved.set("type", type_name());
  if (!rest.empty()) saved.set("other_state", rest);
  return saved;
}

void HostedOptimizer::load_states(States states) {
  for (size_t index = 0; index < loans_.size(); ++index) {
    const ParamState& member = *loans_[index].member;
    for (auto& [key, entry] : states.first[index]) {
      if (member.is_gathered || !member.parameter->is_sharded() || !is_per_element(key, entry)) continue;
      entry = member.parameter->local_shard(entry.tensor()).clone();
    }
  }
  set_states(states);
}

void HostedOptimizer::load_state_dict(const Value& saved, const Value& saved_configuration) {
  bind();
  const Value& type = saved.get("type");
  if (!type.is_null() && type != Value(type_name()))
    throw Error(concat("it is of another type, ", type.text(), " and not ", type_name(), kStartAfresh));
  // A constructor or a scheduler may have added options to the groups.
  const auto is_option = [&](const std::string& key) {
    return key.starts_with("initial_") || defaults().contains(key) ||
           std::ranges::any_of(groups(), [&](const ParamGroup& own) { return own.options.contains(key); });
  };
  for (const Value& group : saved.at("param_groups").list()) {
    for (const std::string& key : group.dict().keys()) {
      if (type.is_null() && !is_list_of_members(key) && !is_option(key))
        throw Error(concat("it is of another type, with the option ", in_quotes(key), kStartAfresh));
    }
  }
  const OrderedMap<SavedMember> members = index_saved_members(saved);
  States states;
  for (const Loan& loan : loans_) {
    const SavedMember* found = members.find(loan.member->parameter->name);
    states.first.push_back(found != nullptr && !found->state.is_null() ? found->state.dict() : Dict());
  }
  if (!saved.get("other_state").is_null()) states.second = saved.at("other_state").dict();
  load_states(std::move(states));
  restore_options(members, saved, saved_configuration);
  exchange_options();
}

}  // namespace hookline
