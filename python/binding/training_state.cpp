// What a run works on: outputs, parameters and optimizers. Python gets views, which refuse to outlive the run.

#include <hookline/optim/hosted_optimizer.h>
#include <hookline/python/binding/runner.h>
#include <hookline/runner/outputs.h>

namespace hookline::python {
namespace {

using namespace py::literals;

template <class T>
class View {
 public:
  View(RunnerRef& runner, std::function<T&(Runner&)> find)
      : runner_(runner.shared_from_this()), run_number_(runner.run_number()), find_(std::move(find)) {
    get();
  }

  T& get() const {
    if (runner_->run_number() != run_number_) throw Error("this belongs to a run that has ended");
    return find_(runner_->get());
  }

  RunnerRef& runner() const { return *runner_; }

  /// A method as one of the view's. It may be a collective.
  template <auto kMethod, class... Arguments>
  static auto call(const View& view, Arguments... arguments) {
    return without_python([&, &target = view.get()] { return std::invoke(kMethod, target, arguments...); });
  }

 private:
  std::shared_ptr<RunnerRef> runner_;
  int64_t run_number_;
  std::function<T&(Runner&)> find_;
};

View<Parameter> view_of(RunnerRef& runner, const Parameter& parameter) {
  return {runner, [index = parameter.index](Runner& now) -> Parameter& { return now.parameters().begin()[index]; }};
}

/// A scheduler in Python may have changed its rates since the last step.
void refresh_options(Optimizer& optimizer) {
  if (auto* hosted = dynamic_cast<HostedOptimizer*>(&optimizer)) hosted->exchange_options();
}

View<Optimizer> optimizer_named(RunnerRef& runner, const std::string& name) {
  return {runner, [name](Runner& now) -> Optimizer& { return now.optimizer(name); }};
}

/// Read-only, since a change to a copy would be lost without a word.
template <TensorMap Outputs::* kMember>
py::object get_tensors(const View<Outputs>& self) {
  return py::module_::import("types").attr("MappingProxyType")(self.get().*kMember);
}

template <TensorMap Outputs::* kMember>
void set_tensors(const View<Outputs>& self, const py::object& tensors) {
  self.get().*kMember = py::dict(tensors).cast<TensorMap>();
}

void bind_outputs(py::module_& module) {
  using Self = View<Outputs>;
  py::class_<Self>(module, "Outputs", "What the model gave for the current batch.")
      .def_property(
          "loss", Self::call<&Outputs::loss>,
          [](const Self& self, const at::Tensor& loss) {
            self.get().loss = loss;
            self.runner().get().strategy().expect_backward({loss});
          },
          "The sum of the losses, with its graph.")
      .def_property("values", get_tensors<&Outputs::values>, set_tensors<&Outputs::values>,
                    "The mean of each loss, and what else is logged. To change it, assign a dict.")
      .def_property("tensors", get_tensors<&Outputs::tensors>, set_tensors<&Outputs::tensors>,
                    "The model's other outputs, such as logits. To change it, assign a dict.")
      .def_property_readonly("predictions", Self::call<&Outputs::predictions>, "While metrics are being computed.")
      .def_property_readonly("weight", Self::call<&Outputs::weight>,
                             "What the losses are means over, if the model says.")
      .def_property_readonly("num_samples", Self::call<&Outputs::num_samples>);
}

void bind_parameter(py::module_& module) {
  using Self = View<Parameter>;
  using Tensor = const at::Tensor&;
  py::class_<Self>(module, "Parameter",
                   "One parameter as this rank holds it. Under FSDP, weight and grad are flat shards.")
      .def_property_readonly("name", Self::call<&Parameter::name>)
      .def_property_readonly("value", Self::call<&Parameter::value>, "What the model computes with.")
      .def_property_readonly("weight", Self::call<&Parameter::weight>,
                             "What is updated: the fp32 master, if there is one.")
      .def_property_readonly("is_sharded", Self::call<&Parameter::is_sharded>)
      .def_property("grad", Self::call<&Parameter::grad>,
                    [](const Self& self, const std::optional<at::Tensor>& gradient) {
                      gradient ? self.get().set_grad(*gradient) : self.get().clear_grad();
                    })
      .def("set_weight", Self::call<&Parameter::set_weight, Tensor>, "tensor"_a,
           "Takes a full tensor, or this rank's shard of one.")
      .def("copy_master_to_model", Self::call<&Parameter::copy_master_to_model>, "Call it after writing to weight.")
      .def("full_tensor", Self::call<&Parameter::full_tensor, Tensor>, "shard"_a, "Every rank must call it.")
      .def("local_shard", Self::call<&Parameter::local_shard, Tensor>, "full"_a)
      .def("norm", Self::call<&Parameter::norm, Tensor>, "shard"_a, "Of the full tensor. Every rank must call it.")
      .def("for_saving", Self::call<&Parameter::for_saving, Tensor>, "shard"_a,
           "For a state_dict: the checkpoint gets the full tensor.");
}

void bind_optimizer(py::module_& module) {
  using Group = View<ParamGroup>;
  const auto get_option = [](const Group& self, const std::string& key) -> py::object {
    if (key != "params") {
      if (!self.get().options.contains(key)) throw py::key_error(key);
      return to_python(self.get().options.at(key));
    }
    py::list tensors;
    for (const ParamState& member : self.get().members) tensors.append(member.parameter->value);
    return tensors;
  };
  py::class_<Group> group(module, "ParamGroup", "As a dict in PyTorch's param_groups.");
  group.def("__getitem__", get_option)
      .def("__setitem__",
           [](const Group& self, const std::string& key, const Value& value) {
             if (key == "params") throw Error("a group's parameters cannot change during a run; freeze them instead");
             self.get().options.set(key, value.is(Value::Kind::tensor) ? Value(value.tensor().item<double>()) : value);
           })
      .def("__delitem__",
           [](const Group& /*self*/, const std::string& /*key*/) { throw Error("an option cannot be removed"); })
      .def("__len__", [](const Group& self) { return self.get().options.size() + 1; })
      .def("__iter__", [](const Group& self) {
        py::list keys = py::cast(self.get().options.keys());
        keys.append("params");
        return py::iter(keys);
      });
  const py::object mapping = py::module_::import("collections.abc").attr("MutableMapping");
  for (const char* mixin : {"__contains__", "get", "items", "keys", "setdefault", "update", "values"})
    group.attr(mixin) = mapping.attr(mixin);
  mapping.attr("register")(group);

  using Self = View<Optimizer>;
  py::class_<Self>(module, "Optimizer", "An optimizer of the run, built in or Python's.")
      .def_property_readonly("param_groups",
                             [](const Self& self) {
                               refresh_options(self.get());
                               std::vector<Group> groups;
                               groups.reserve(self.get().groups().size());
                               for (size_t index = 0; index < self.get().groups().size(); ++index)
                                 groups.emplace_back(self.runner(), [self, index](Runner& /*runner*/) -> ParamGroup& {
                                   return self.get().groups().at(index);
                                 });
                               return groups;
                             })
      .def_property_readonly("defaults", Self::call<&Optimizer::defaults>)
      .def("step", Self::call<&Optimizer::step>, "Takes the gradients as they are.")
      .def("zero_grad", Self::call<&Optimizer::zero_grad>)
      .def("state_dict", Self::call<&Optimizer::state_dict>);
}

}  // namespace

void bind_training_state(py::module_& module, py::class_<RunnerRef, std::shared_ptr<RunnerRef>>& runner) {
  bind_outputs(module);
  bind_parameter(module);
  bind_optimizer(module);
  runner.def_property_readonly("outputs", [](RunnerRef& self) { return View<Outputs>(self, &Runner::outputs); })
      .def_property_readonly(
          "optimizer", [](RunnerRef& self) { return optimizer_named(self, ""); }, "If there is only one.")
      .def_property_readonly("optimizers",
                             [](RunnerRef& self) {
                               py::dict all;
                               for (const std::string& name : self.get().optimizers().keys())
                                 all[py::str(name)] = optimizer_named(self, name);
                               return all;
                             })
      .def(
          "current_lr",
          [](RunnerRef& self, std::string_view optimizer) {
            refresh_options(self.get().optimizer(optimizer));
            return self.get().current_lr(optimizer);
          },
          "optimizer"_a = "", "One rate for each group.")
      .def(
          "set_lr",
          [](RunnerRef& self, const std::variant<double, std::vector<double>>& lr, std::string_view optimizer) {
            refresh_options(self.get().optimizer(optimizer));
            std::visit([&](const auto& rates) { self.get().set_lr(rates, optimizer); }, lr);
          },
          "lr"_a, "optimizer"_a = "", "One rate for all groups, or one for each.")
      .def(
          "parameters",
          [](RunnerRef& self) {
            std::vector<View<Parameter>> all;
            for (const Parameter& parameter : self.get().parameters()) all.push_back(view_of(self, parameter));
            return all;
          },
          "Of any model, at any precision and under any strategy.")
      .def(
          "parameter",
          [](RunnerRef& self, std::string_view name) { return view_of(self, self.get().parameters().at(name)); },
          "name"_a)
      .def("buffers", [](RunnerRef& self) { return self.get().parameters().buffers(); })
      .def(
          "gradient",
          [](RunnerRef& self, std::string_view name) {
            return self.run_in_engine([&](Runner& now) { return now.gradient(name); });
          },
          "name"_a, "In full, or None. A change to it reaches the update. Under FSDP every rank must ask for it.")
      .def(
          "state_dict",
          [](RunnerRef& self) { return self.run_in_engine([](Runner& now) { return now.parameters().state_dict(); }); },
          "The model's weights, in full and never in half precision. Under FSDP every rank must ask for them.")
      .def(
          "gather_parameters",
          [](RunnerRef& self) { self.run_in_engine([](Runner& now) { now.strategy().gather_parameters(); }); },
          "Under FSDP, lets this event use the module's own tensors. Every rank must call it.");
}

}  // namespace hookline::python
