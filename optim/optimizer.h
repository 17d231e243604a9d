#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <hookline/core/config.h>
#include <hookline/optim/kernels/rule.h>
#include <hookline/optim/parameter_table.h>

namespace hookline {

/// What an optimizer keeps for one parameter. All of it is saved in checkpoints.
struct HOOKLINE_API ParamState {
  /// A tensor shaped like the weight, zero at first, and never in half precision.
  const at::Tensor& buffer(std::string_view name);

  Parameter* parameter = nullptr;
  /// The updates that this parameter has had, not counting one in progress.
  int64_t steps = 0;
  TensorMap buffers;
  /// The parameter is sharded and the optimizer cannot update shards, so the buffers have the full shape.
  bool is_gathered = false;
};

/// Parameters that share their options, as in PyTorch. A hook may change `options` at any time.
struct ParamGroup {
  double number(std::string_view option) const { return options.at(option).real(); }
  bool flag(std::string_view option) const { return options.at(option).boolean(); }
  double lr() const { return number("lr"); }
  void set_lr(double lr) { options.set("lr", lr); }

  std::vector<ParamState> members;
  Dict options;
};

/// For an optimizer that tries several points in one step, such as LibTorch's LBFGS.
struct Objective {
  /// The loss that the current gradients belong to.
  double loss = 0;
  /// Computes the loss and the gradients anew, at the current weights.
  std::function<double()> evaluate_again;
};

/// A rule for updating weights. A new one gives its options to the constructor and overrides `update`.
class HOOKLINE_API Optimizer {
 public:
  /// `defaults` holds every option that a group has, "lr" among them.
  explicit Optimizer(Dict defaults);
  virtual ~Optimizer() = default;

  const Dict& defaults() const { return defaults_; }
  std::vector<ParamGroup>& groups() { return groups_; }
  const std::vector<ParamGroup>& groups() const { return groups_; }

  /// Gives the optimizer its parameters. Each group gains "initial_lr", which schedules start from.
  void set_groups(std::vector<ParamGroup> groups);
  /// For one that was built around the model's tensors: the groups that it has made of them.
  virtual std::vector<ParamGroup> own_groups(ParameterTable& /*table*/) { return {}; }
  /// Called by the runner if there are no groups yet. The default makes one group of all parameters.
  virtual void adopt(ParameterTable& table);

  /// Updates every parameter that has a gradient, taking the gradients as they are.
  virtual void step();
  void zero_grad();
  /// For the next `step`. The optimizer hook calls it.
  virtual void set_objective(const Objective& /*objective*/) {}

  /// Under FSDP: whether `update` is right for flat shards, as it is if it works element by element and takes its norms
  /// with `Parameter::norm`. If not, each weight and gradient is gathered for it, and every rank keeps the full state.
  virtual bool can_update_shards() const { return false; }

  /// Laid out as PyTorch's. The tensors are live, not copies, and shards are as `Parameter::for_saving` gives them.
  virtual Value state_dict();
  /// The options that each group was given, before any hook changed them.
  Value configuration() const { return configuration_; }
  const Dict& configuration(size_t group) const { return configuration_.at(group).dict(); }
  /// An option is restored only if `saved_configuration` shows that the config still gives it the same value, so that a
  /// changed config takes effect. Throws an Error, and changes nothing, if the state does not fit.
  virtual void load_state_dict(const Value& saved, const Value& saved_configuration);

  /// The built-in optimizers' next update of a parameter as a rule for the fused kernels, if it can be one.
  virtual std::optional<kernels::Rule> fused_rule(ParamState& /*state*/, const ParamGroup& /*group*/) {
    return std::nullopt;
  }

 protected:
  /// Changes `weight` in place. It and `grad` are dense and never in half precision. Autograd is off.
  virtual void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) = 0;

  struct SavedMember {
    size_t group;
    Value state;
  };

  /// By our parameters' names. They are matched by name if the file has names, or else in order, as PyTorch does.
  OrderedMap<SavedMember> index_saved_members(const Value& saved) const;
  void restore_options(const OrderedMap<SavedMember>& members, const Value& saved, const Value& saved_configuration);
  void restore_options(size_t group, const Value& saved_options, const Value& saved_configuration);

 private:
  Dict defaults_;
  std::vector<ParamGroup> groups_;
  List configuration_;
};

}  // namespace hookline
