#include <hookline/optim/torch_optimizer.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include <torch/csrc/jit/serialization/import.h>
#include <torch/optim/lbfgs.h>
#include <torch/serialize/archive.h>

namespace hookline {
namespace {

// LibTorch's optimizers save themselves only as TorchScript archives, and loading one of those can run code. So a
// checkpoint holds the archive's contents as plain data, and the archive is rebuilt from that.

Value to_value(const c10::IValue& item) {
  if (item.isTensor()) return item.toTensor();
  if (item.isBool()) return item.toBool();
  if (item.isInt()) return item.toInt();
  if (item.isDouble()) return item.toDouble();
  if (item.isString()) return item.toStringRef();
  if (item.isNone()) return nullptr;
  if (item.isTuple() || item.isList()) {
    List items;
    for (const c10::IValue& part : item.isTuple() ? item.toTupleRef().elements().asArrayRef() : item.toListRef()) {
      items.push_back(to_value(part));
    }
    return {items, item.isTuple() ? Value::Form::tuple : Value::Form::plain};
  }
  if (!item.isObject()) throw Error("the optimizer's state holds a " + item.tagKind() + ", which cannot be saved");
  const c10::ClassType& type = *item.toObjectRef().type();
  Dict parameters;
  Dict attributes;
  for (size_t slot = 0; slot < type.numAttributes(); ++slot) {
    Dict& target = type.is_parameter(slot) ? parameters : attributes;
    target.set(type.getAttributeName(slot), to_value(item.toObjectRef().getSlot(slot)));
  }
  attributes.erase("training");
  return Dict{{"parameters", parameters}, {"attributes", attributes}};
}

c10::IValue to_ivalue(const Value& value) {
  if (value.is(Value::Kind::tensor)) return value.tensor();
  if (value.is(Value::Kind::boolean)) return value.boolean();
  if (value.is(Value::Kind::integer)) return value.integer();
  if (value.is(Value::Kind::real)) return value.real();
  if (value.is(Value::Kind::text)) return value.text();
  if (value.is_null()) return {};
  if (value.form() != Value::Form::tuple) {
    c10::List<at::Tensor> tensors;
    for (const Value& item : value.list()) tensors.push_back(item.tensor());
    return tensors;
  }
  std::vector<c10::IValue> items;
  for (const Value& item : value.list()) items.push_back(to_ivalue(item));
  return c10::ivalue::Tuple::create(std::move(items));
}

void fill_archive(torch::serialize::OutputArchive& archive, const Value& object) {
  for (const auto& [name, parameter] : object.at("parameters").dict()) archive.write(name, parameter.tensor());
  for (const auto& [name, attribute] : object.at("attributes").dict()) {
    if (attribute.is(Value::Kind::dict)) {
      torch::serialize::OutputArchive nested(archive.compilation_unit());
      fill_archive(nested, attribute);
      archive.write(name, nested);
    } else {
      archive.write(name, to_ivalue(attribute));
    }
  }
}

class TorchOptimizer final : public Optimizer {
 public:
  explicit TorchOptimizer(std::shared_ptr<torch::optim::Optimizer> inner)
      : Optimizer(Dict{{"lr", 0.0}}), inner_(std::move(inner)) {}

  void adopt(ParameterTable& table) override {
    std::unordered_map<const void*, Parameter*> parameters;
    for (Parameter& parameter : table) parameters[parameter.value.unsafeGetTensorImpl()] = &parameter;
    std::vector<ParamGroup> adopted;
    for (const auto& inner_group : inner_->param_groups()) {
      agreed_lrs_.push_back(inner_group.options().get_lr());
      adopted.push_back({.options = {{"lr", agreed_lrs_.back()}}});
      for (const at::Tensor& tensor : inner_group.params()) {
        Parameter* parameter = parameters[tensor.unsafeGetTensorImpl()];
        if (parameter == nullptr)
          throw Error("the optimizer holds a tensor that is no parameter of the model; register it");
        if (parameter->is_sharded())
          throw Error("LibTorch's optimizers cannot update shards; use one of hookline's, or DDP");
        adopted.back().members.push_back({parameter});
        device_ = parameter->value.device();
      }
    }
    set_groups(std::move(adopted));
  }

  void set_objective(const Objective& objective) override { objective_ = objective; }

  void step() override {
    synchronize();
    for_each_parameter([](Parameter& parameter) {
      parameter.accumulate_grad(/*in_fp32=*/false);
      const at::Tensor grad = parameter.grad();
      if (!parameter.is_half()) return;
      parameter.clear_grad();
      parameter.weight().mutable_grad() = grad.defined() ? grad.to(parameter.weight().scalar_type()) : grad;
    });
    const Objective objective = std::exchange(objective_, {});
    // Most optimizers call their closure once, for the gradients that are there already.
    int calls = 0;
    const auto closure = [&] {
      return at::scalar_tensor(calls++ == 0 ? objective.loss : objective.evaluate_again(), at::kDouble);
    };
    inner_->step(objective.evaluate_again ? torch::optim::Optimizer::LossClosure(closure) : nullptr);
    for_each_parameter([](Parameter& parameter) {
      parameter.copy_master_to_model();
      if (parameter.master.defined()) parameter.master.mutable_grad().reset();
    });
  }

  Value state_dict() override {
    synchronize();
    // LibTorch fails to save the undefined tensors in this scratch list, which the next step makes anew.
    for (const auto& [key, state] : inner_->state()) {
      if (auto* lbfgs = dynamic_cast<torch::optim::LBFGSParamState*>(state.get())) lbfgs->al().reset();
    }
    torch::serialize::OutputArchive archive;
    inner_->save(archive);
    std::stringstream bytes;
    archive.save_to(bytes);
    Dict saved = Optimizer::state_dict().dict();
    saved.set("libtorch", to_value(torch::jit::load(bytes)._ivalue()));
    return saved;
  }

  void load_state_dict(const Value& saved, const Value& saved_configuration) override {
    if (saved.get("libtorch").is_null()) throw Error("it was not written by one of LibTorch's C++ optimizers");
    synchronize();
    torch::serialize::OutputArchive output;
    fill_archive(output, saved.at("libtorch"));
    std::stringstream bytes;
    output.save_to(bytes);
    torch::serialize::InputArchive input;
    input.load_from(bytes, device_);
    std::vector<std::unique_ptr<torch::optim::OptimizerOptions>> configured;
    for (const auto& group : inner_->param_groups()) configured.push_back(group.options().clone());
    inner_->load(input);
    for (size_t i = 0; i < configured.size(); ++i) inner_->param_groups()[i].set_options(std::move(configured[i]));
    Optimizer::load_state_dict(saved, saved_configuration);
  }

 protected:
  void update(const at::Tensor& /*weight*/, const at::Tensor& /*grad*/, ParamState& /*state*/,
              const ParamGroup& /*group*/) override {
    throw Error("a LibTorch optimizer updates all its parameters in step()");
  }

 private:
  template <class Visitor>
  void for_each_parameter(const Visitor& visit) {
    for (const ParamGroup& group : groups()) {
      for (const ParamState& state : group.members) visit(*state.parameter);
    }
  }

  /// A rate that either side has changed, through a hook or a LibTorch scheduler, reaches the other.
  void synchronize() {
    for (size_t i = 0; i < groups().size(); ++i) {
      ParamGroup& group = groups()[i];
      auto& inner_group = inner_->param_groups()[i];
      agreed_lrs_[i] = group.lr() != agreed_lrs_[i] ? group.lr() : inner_group.options().get_lr();
      group.set_lr(agreed_lrs_[i]);
      inner_group.options().set_lr(agreed_lrs_[i]);
      for (size_t j = 0; j < group.members.size(); ++j)
        replace(inner_group.params()[j], group.members[j].parameter->weight());
    }
  }

  /// Hands the optimizer a master weight in place of the model's. Some optimizers have made their state already.
  void replace(at::Tensor& held, const at::Tensor& weight) {
    if (held.is_same(weight)) return;
    auto& states = inner_->state();
    if (const auto old = states.find(held.unsafeGetTensorImpl()); old != states.end()) {
      auto state = std::move(old->second);
      states.erase(old);
      states[weight.unsafeGetTensorImpl()] = std::move(state);
    }
    held = weight;
  }

  std::shared_ptr<torch::optim::Optimizer> inner_;
  Objective objective_;
  std::vector<double> agreed_lrs_;
  c10::Device device_ = at::kCPU;
};

}  // namespace

std::shared_ptr<Optimizer> adapt_optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer) {
  if (!optimizer) throw Error("adapt_optimizer needs an optimizer");
  return std::make_shared<TorchOptimizer>(std::move(optimizer));
}

}  // namespace hookline
