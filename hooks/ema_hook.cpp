#include <hookline/hooks/ema_hook.h>

#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/scalar_tensor.h>

#include <hookline/optim/parameter_table.h>
#include <hookline/optim/precision.h>

namespace hookline {
namespace {

/// The iterations in which the `ramp` rule's decay rises to 63% of its limit.
constexpr double kRampIters = 2000;

template <class Choice>
Choice choose(const Config& config, const char* key, const std::vector<std::string>& words) {
  return static_cast<Choice>(std::ranges::find(words, config.choice(key, words)) - words.begin());
}

std::string ema_key(std::string name) {
  std::ranges::replace(name, '.', '_');
  return "ema_" + name;
}

}  // namespace

EmaHook::EmaHook(const Config& config)
    : rule_(choose<Rule>(config, "rule", {"warm_up", "ramp", "constant", "annealing", "uniform"})),
      live_place_(choose<LivePlace>(config, "live_weights", {"ema_keys", "ema_state_dict", "hook_state"})),
      interval_(config.get<int64_t>("interval", 1)),
      begin_iter_(config.get<int64_t>("begin_iter", 0)),
      begin_epoch_(config.get<int64_t>("begin_epoch", 0)),
      averages_buffers_(config.get("update_buffers", false)),
      evaluates_average_(config.get("evaluate_on_ema", true)) {
  const char* key = rule_ == Rule::ramp ? "decay" : "momentum";
  if (rule_ != Rule::uniform) {
    momentum_ = config.get(key, rule_ == Rule::ramp ? 0.9999 : 0.0002);
    config.require(momentum_ > 0 && momentum_ < 1, key, "must be between 0 and 1");
  }
  if (rule_ == Rule::warm_up || rule_ == Rule::annealing) {
    key = rule_ == Rule::warm_up ? "warm_up" : "gamma";
    horizon_ = config.get(key, 100.0);
    config.require(horizon_ >= 0, key, "must not be negative");
  }
  config.require(interval_ >= 1, "interval", "must be at least 1");
  config.require(begin_iter_ >= 0 && begin_epoch_ >= 0 && (begin_iter_ == 0 || begin_epoch_ == 0), "begin_iter",
                 "give at most one of begin_iter and begin_epoch, and not below 0");
}

TensorMap EmaHook::live() const {
  TensorMap tensors;
  for (const Parameter& parameter : *parameters_) {
    if (!parameter.value.requires_grad()) parameter.update_master();  // The update does it for the others.
    tensors.set(parameter.name, parameter.weight().detach());
  }
  for (const auto& [name, buffer] : parameters_->buffers()) {
    if (averages_buffers_) tensors.set(name, buffer.variable_data());
  }
  return tensors;
}

TensorMap EmaHook::copy_of_live() const {
  TensorMap copies = live();
  for (auto& [name, tensor] : copies) tensor = upcast(tensor).clone();
  return copies;
}

void EmaHook::put_into_model(const TensorMap& tensors) const {
  for (const auto& [name, tensor] : tensors) {
    if (const at::Tensor* buffer = parameters_->buffers().find(name)) {
      buffer->variable_data().copy_(tensor);
    } else {
      parameters_->at(name).set_weight(tensor);
    }
  }
}

void EmaHook::before_run(Runner& /*runner*/) {
  if (average_.empty()) average_ = copy_of_live();
}

double EmaHook::momentum_at(const Runner& runner) const {
  const auto iter = static_cast<double>(runner.iter());
  if (rule_ == Rule::warm_up || rule_ == Rule::ramp) {
    if (runner.iter() % interval_ != 0) return 0;
    if (rule_ == Rule::ramp) return 1 - momentum_ * (1 - std::exp(-(iter + 1) / kRampIters));
    return std::min(std::pow(momentum_, interval_), (1 + iter) / (horizon_ + iter));
  }
  if (steps_ == 0) return 1;
  if (steps_ % interval_ != 0) return 0;
  const int64_t samples = steps_ / interval_ + 1;
  if (rule_ == Rule::uniform) return 1 / static_cast<double>(samples);
  return std::max(momentum_, horizon_ / (horizon_ + static_cast<double>(steps_)));
}

void EmaHook::after_train_iter(Runner& runner) {
  if (average_.empty()) average_ = copy_of_live();
  const bool has_begun = runner.iter() + 1 >= begin_iter_ && runner.epoch() + 1 >= begin_epoch_;
  const double momentum = has_begun ? momentum_at(runner) : 1;
  if (has_begun) ++steps_;
  if (momentum == 0) return;
  std::vector<at::Tensor> averages;
  std::vector<at::Tensor> weights;
  for (const auto& [name, weight] : live()) {
    if (momentum == 1) {
      average_.at(name).copy_(weight);
    } else if (weight.is_floating_point()) {
      averages.push_back(average_.at(name));
      weights.push_back(upcast(weight));
    }
  }
  if (!averages.empty()) at::_foreach_lerp_(averages, weights, momentum);
}

void EmaHook::before_val_epoch(Runner& /*runner*/) {
  if (!evaluates_average_) return;
  for (const Parameter& parameter : *parameters_) parameter.update_master();
  set_aside_ = copy_of_live();
  put_into_model(average_);
}

void EmaHook::after_val_epoch(Runner& /*runner*/) { put_into_model(std::exchange(set_aside_, {})); }

TensorMap EmaHook::for_saving(const TensorMap& tensors, const std::vector<std::string>& names) const {
  TensorMap saved;
  for (const std::string& name : names) {
    if (const Parameter* parameter = parameters_->find(name)) {
      saved.set(name, saved.contains(parameter->name) ? saved.at(parameter->name)
                                                      : parameter->for_saving(upcast(tensors.at(parameter->name))));
    } else if (tensors.contains(name)) {
      saved.set(name, upcast(tensors.at(name)));
    }
  }
  return saved;
}

void EmaHook::before_save_checkpoint(Runner& runner) {
  Checkpoint& checkpoint = runner.checkpoint();
  const Dict trained = checkpoint.state_dict;
  for (const auto& [name, average] : for_saving(average_, trained.keys())) checkpoint.state_dict.set(name, average);
  if (live_place_ == LivePlace::ema_keys) {
    for (const std::string& name : average_.keys()) checkpoint.state_dict.set(ema_key(name), trained.at(name));
  } else if (live_place_ == LivePlace::ema_state_dict) {
    Dict second{{"steps", at::scalar_tensor(steps_, at::kLong)}};
    for (const auto& [name, tensor] : trained) second.set("module." + name, tensor);
    checkpoint.other.set("ema_state_dict", second);
  }
}

void EmaHook::serialize(State& state) {
  state("steps", steps_);
  if (state.is_loading()) {
    state("live", set_aside_);
  } else if (live_place_ == LivePlace::hook_state) {
    TensorMap trained = for_saving(live(), average_.keys());
    state("live", trained);
  }
}

// The runner has just loaded the averaged weights into the model.
void EmaHook::after_load_checkpoint(Runner& runner) {
  const Checkpoint& checkpoint = runner.checkpoint();
  const Value second = checkpoint.other.contains("ema_state_dict") ? checkpoint.other.at("ema_state_dict") : Value();
  if (!second.get("steps").is_null()) steps_ = second.at("steps").tensor().item<int64_t>();
  average_ = copy_of_live();
  const TensorMap in_state = std::exchange(set_aside_, {});
  TensorMap trained;
  for (const std::string& name : average_.keys()) {
    const Value* keyed = checkpoint.state_dict.find(ema_key(name));
    const Value found = in_state.contains(name) ? in_state.at(name)
                        : keyed != nullptr      ? *keyed
                                                : second.get("module." + name);
    if (!found.is_null()) trained.set(name, found.tensor());
  }
  if (trained.empty()) log_warning("The checkpoint has one set of weights, so the average starts from those");
  put_into_model(trained);
}

}  // namespace hookline
