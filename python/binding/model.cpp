// A Python module as a Model: a tree of placeholders that share its parameters and buffers.

#include <hookline/core/block.h>
#include <hookline/parallel/placeholder_module.h>
#include <hookline/parallel/sync_batch_norm.h>
#include <hookline/python/binding/components.h>

namespace hookline::python {
namespace {

/// The mode is the Python module's, whose own `train` sees to its children.
template <class Base>
class Mirror : public Base {
 public:
  template <class... Arguments>
  explicit Mirror(py::object module, Arguments... arguments) : Base(arguments...), module_(std::move(module)) {}

  void train(bool on) override {
    with_python([&] { module_->attr("train")(on); });
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): taking the GIL throws only before pybind11 is set up.
  bool is_training() const noexcept override {
    const py::gil_scoped_acquire gil;
    return py::getattr(*module_, "training", py::none()).ptr() == Py_True;
  }

 protected:
  Object module_;
};

struct MirrorModule : Mirror<PlaceholderModule> {
  using Mirror::Mirror;

  std::optional<double> exchange_momentum(std::optional<double> momentum) override {
    return with_python([&] {
      const auto before = module_->attr("momentum").cast<std::optional<double>>();
      module_->attr("momentum") = momentum;
      return before;
    });
  }
};

struct SynchronizedMirror final : MirrorModule, Synchronized {
  using MirrorModule::MirrorModule;
};

/// `node` is a hookline._module.Node.
void mirror_into(torch::nn::Module& mirror, const py::handle& node) {
  for (const auto& [name, tensor] : node.attr("parameters").cast<TensorMap>())
    mirror.register_parameter(name, tensor, tensor.requires_grad());
  for (const auto& [name, tensor] : node.attr("buffers").cast<TensorMap>()) mirror.register_buffer(name, tensor);
  for (const auto& [name, child] : node.attr("children").cast<py::dict>()) {
    const py::object module = child.attr("module");
    const auto kind = child.attr("kind").cast<ModuleKind>();
    const bool is_conv2d = child.attr("is_conv2d").cast<bool>();
    const auto made = child.attr("is_synchronized").cast<bool>()
                          ? std::make_shared<SynchronizedMirror>(module, kind, is_conv2d)
                          : std::make_shared<MirrorModule>(module, kind, is_conv2d);
    mirror_into(*mirror.register_module(name.cast<std::string>(), made), child);
  }
}

/// Tells within microseconds whether any of some dicts has had a value replaced, added or removed.
class DictWatcher {
 public:
  void watch(const py::list& dicts) {
    dicts_ = Object(dicts);
    py::list values;
    for (const py::handle each : dicts) {
      for (const auto& [key, value] : py::reinterpret_borrow<py::dict>(each)) values.append(value);
    }
    values_ = Object(values);
  }

  bool has_changed() const {
    const Py_ssize_t count = PyList_GET_SIZE(values_->ptr());
    Py_ssize_t next = 0;
    for (const py::handle each : py::reinterpret_borrow<py::list>(*dicts_)) {
      for (const auto& [key, value] : py::reinterpret_borrow<py::dict>(each)) {
        if (next == count || PyList_GET_ITEM(values_->ptr(), next) != value.ptr()) return true;
        ++next;
      }
    }
    return next != count;
  }

 private:
  Object dicts_;
  Object values_;
};

class HostedModel final : public Mirror<Model> {
 public:
  explicit HostedModel(const py::object& adapter) : Mirror(adapter.attr("module")), adapter_(adapter) {
    mirror_into(*this, adapter.attr("tree")());
    for (const py::handle members : adapter.attr("block_members")())
      blocks_.push_back(mark_block(*this, members.cast<std::vector<at::Tensor>>()));
    watcher_.watch(adapter.attr("tables")());
  }

  LossOutputs loss_and_outputs(const Batch& batch) override {
    return with_python([&] {
      const py::tuple sorted = call("losses", batch);
      const auto tensor_at = [&](int place) {
        return sorted[place].cast<std::optional<at::Tensor>>().value_or(at::Tensor());
      };
      return LossOutputs{sorted[0].cast<TensorMap>(), sorted[1].cast<TensorMap>(), tensor_at(2), tensor_at(3)};
    });
  }

  TensorMap predict_outputs(const Batch& batch) override {
    return with_python([&] { return to_batch(call("predictions", batch)); });
  }

  // A name says little of a Python batch's field, and autocast sees to what is left in fp32.
  bool is_input(std::string_view field) const override {
    const std::string_view top = field.substr(0, field.find('.'));
    if (!Model::is_input(field) || top == "y" || (!top.empty() && std::isdigit(top.front()) != 0)) return false;
    if (!first_input_) first_input_ = top;
    return first_input_ == top;
  }

  bool prefers_channels_last() const override { return ask<bool>("is_channels_last"); }

  std::optional<LayerDepth> layer_depth(const std::string& parameter) const override {
    const auto depth = ask<std::optional<std::pair<int, int>>>("layer_depth", parameter);
    return depth ? std::optional(LayerDepth{depth->first, depth->second}) : std::nullopt;
  }

  std::vector<std::string> no_weight_decay(const std::string& part) const override {
    return ask<std::vector<std::string>>("no_weight_decay", part);
  }

  Value get_extra_state() const override { return ask<Value>("get_extra_state"); }
  void set_extra_state(const Value& state) override { ask<void>("set_extra_state", state); }

  std::optional<TensorMap> reassigned_buffers() override {
    return with_python([&]() -> std::optional<TensorMap> {
      if (!watcher_.has_changed()) return std::nullopt;
      watcher_.watch(adapter_->attr("tables")());
      return adapter_->attr("buffers")().cast<TensorMap>();
    });
  }

  bool writes_buffers() const override { return true; }

  using Model::to;
  void to(c10::Device device, bool non_blocking) override {
    Model::to(device, non_blocking);
    ask<void>("to", device);
    with_python([&] { watcher_.watch(adapter_->attr("tables")()); });
  }

 private:
  template <class Result, class... Arguments>
  Result ask(const char* method, const Arguments&... arguments) const {
    return with_python([&] { return adapter_->attr(method)(arguments...).template cast<Result>(); });
  }

  py::object call(const char* method, const Batch& batch) {
    first_input_.reset();
    const auto is_sharded = [](const std::shared_ptr<Block>& block) { return block->on_enter != nullptr; };
    if (!std::exchange(has_run_, true) && std::ranges::any_of(blocks_, is_sharded)) adapter_->attr("shard")(blocks_);
    return adapter_->attr(method)(batch_to_python(batch), is_from_python(batch));
  }

  Object adapter_;
  std::vector<std::shared_ptr<Block>> blocks_;
  DictWatcher watcher_;
  mutable std::optional<std::string> first_input_;
  bool has_run_ = false;
};

}  // namespace

std::shared_ptr<Model> host_model(const py::object& adapter) { return std::make_shared<HostedModel>(adapter); }

void bind_model(py::module_& module) {
  py::enum_<ModuleKind>(module, "ModuleKind")
      .value("other", ModuleKind::other)
      .value("batch_norm", ModuleKind::batch_norm)
      .value("other_norm", ModuleKind::other_norm)
      .value("depthwise_conv", ModuleKind::depthwise_conv);
  py::class_<Block, std::shared_ptr<Block>> block(module, "Block");
  for (const auto& [name, member] :
       {std::pair{"enter", &Block::on_enter}, {"leave", &Block::on_leave}, {"gather_all", &Block::gather_all}}) {
    const auto run = [callable = member](const Block& self) {
      if (self.*callable) (self.*callable)();
    };
    block.def(name, run, py::call_guard<py::gil_scoped_release>());
  }
}

}  // namespace hookline::python
