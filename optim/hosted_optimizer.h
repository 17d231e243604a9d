#pragma once

#include <hookline/optim/optimizer.h>

namespace hookline {

/// An optimizer that keeps its own state, and steps all its tensors in one call, as Python's do. This class lends it
/// the right tensors at every precision and under FSDP. Not part of the public API.
class HOOKLINE_API HostedOptimizer : public Optimizer {
 public:
  using Optimizer::Optimizer;

  std::vector<ParamGroup> own_groups(ParameterTable& table) final;
  void step() final;
  void set_objective(const Objective& objective) final { objective_ = objective; }
  Value state_dict() final;
  void load_state_dict(const Value& saved, const Value& saved_configuration) final;
  /// What either side has changed in a group, through a schedule or by itself, reaches the other. A step does it too.
  void exchange_options();

 protected:
  /// Gives the loss at the weights as they are, and leaves its gradients.
  using Closure = std::function<double()>;
  /// The state of each member of the groups, in order, and whatever belongs to none.
  using States = std::pair<std::vector<Dict>, Dict>;

  /// The model's tensors in each of its groups, if it has been built already.
  virtual std::vector<std::vector<at::Tensor>> grouped_tensors() const = 0;
  /// It is to update these from now on, one for each member of the groups. Each is the parameter itself, or a master
  /// weight, a shard or a copy in its place.
  virtual void hold(const std::vector<at::Tensor>& tensors) = 0;
  /// `closure` may be null.
  virtual void step_held(const Closure& closure) = 0;
  /// Of a group, as it has them.
  virtual Dict get_options(size_t group) const = 0;
  virtual void set_option(size_t group, const std::string& key, const Value& value) = 0;
  virtual States get_states() const = 0;
  virtual void set_states(const States& states) = 0;
  virtual std::string type_name() const = 0;

 private:
  struct Loan {
    ParamState* member;
    at::Tensor held;
  };

  void update(const at::Tensor& weight, const at::Tensor& grad, ParamState& state, const ParamGroup& group) final;
  /// Calls `hold`, unless it has.
  void bind();
  /// As `set_states`, from states that are like the full weights.
  void load_states(States states);
  void lend() const;
  void take_back() const;
  int64_t count_writes() const;

  std::vector<Loan> loans_;
  /// For each group, what both sides had at the last exchange.
  std::vector<Dict> agreed_;
  Objective objective_;
};

}  // namespace hookline
