#include <hookline/optim/hosted_optimizer.h>
#include <hookline/python/binding/components.h>

namespace hookline::python {
namespace {

class PythonOptimizer final : public HostedOptimizer {
 public:
  explicit PythonOptimizer(const py::object& adapter)
      : HostedOptimizer(adapter.attr("defaults").cast<Dict>()),
        adapter_(adapter),
        name_(adapter.attr("name").cast<std::string>()),
        is_elementwise_(adapter.attr("is_elementwise").cast<bool>()) {}

  bool can_update_shards() const override { return is_elementwise_; }

 private:
  std::vector<std::vector<at::Tensor>> grouped_tensors() const override {
    return with_python(
        [&] { return adapter_->attr("grouped_tensors")().cast<std::vector<std::vector<at::Tensor>>>(); });
  }

  void hold(const std::vector<at::Tensor>& tensors) override {
    with_python([&] {
      py::list grouped;
      auto next = tensors.begin();
      for (const ParamGroup& group : groups()) {
        const auto first = std::exchange(next, next + std::ssize(group.members));
        grouped.append(py::make_tuple(std::vector(first, next), group.options));
      }
      adapter_->attr("hold")(grouped);
    });
  }

  void step_held(const Closure& closure) override {
    with_python([&] {
      adapter_->attr("step")(closure ? py::cpp_function([&closure] { return without_python(closure); })
                                     : py::object(py::none()));
    });
  }

  Dict get_options(size_t group) const override {
    return with_python([&] { return adapter_->attr("get_options")(group).cast<Dict>(); });
  }

  void set_option(size_t group, const std::string& key, const Value& value) override {
    with_python([&] { adapter_->attr("set_option")(group, key, value); });
  }

  States get_states() const override {
    return with_python([&] { return adapter_->attr("get_states")().cast<States>(); });
  }

  void set_states(const States& states) override {
    with_python([&] { adapter_->attr("set_states")(states.first, states.second); });
  }

  std::string type_name() const override { return name_; }

  Object adapter_;
  std::string name_;
  bool is_elementwise_;
};

}  // namespace

std::shared_ptr<Optimizer> host_optimizer(const py::object& adapter) {
  return std::make_shared<PythonOptimizer>(adapter);
}

}  // namespace hookline::python
