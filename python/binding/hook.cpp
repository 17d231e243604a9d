// Subclasses of hookline.Hook, LoggerHook and OptimizerHook.

#include <hookline/hooks/loggers/logger_hook.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/python/binding/components.h>
#include <hookline/runner/event_table.h>

namespace hookline::python {
namespace {

// clang-format off
#define HOOKLINE_FOR_EACH_EVENT(X)                                                                                   \
  X(before_run) X(before_epoch) X(before_train_epoch) X(before_iter) X(before_train_iter) X(before_backward)         \
  X(before_optimizer_step) X(after_optimizer_step) X(after_train_iter) X(after_iter) X(after_train_epoch)            \
  X(before_val_epoch) X(before_val_iter) X(after_val_iter) X(after_val_epoch) X(after_epoch)                         \
  X(before_save_checkpoint) X(after_load_checkpoint) X(on_exception) X(after_run)
// clang-format on

/// What the Python class overrides goes to it, and the rest to `Base`. Its `super()` finds those in `_builtin`.
template <class Base>
class HostedHook : public Base, public std::enable_shared_from_this<HostedHook<Base>> {
 public:
  template <class... Arguments>
  HostedHook(const py::object& hook, std::shared_ptr<RunnerRef> runner, const Hook& of_base,
             const Arguments&... arguments)
      : Base(arguments...),
        hook_(hook),
        runner_(std::move(runner)),
        priority_(Priority::from(Config::from(to_value(hook.attr("priority")), "the hook's priority"))) {
    for (size_t index = 0; index < kEvents.size(); ++index) {
      is_in_python_.at(index) = hook.attr("handles")(kEvents.at(index).name).template cast<bool>();
      is_in_base_.at(index) = of_base.handles(static_cast<Event>(index));
    }
  }

  Priority default_priority() const override { return priority_; }

  bool handles(Event event) const override {
    return is_in_python_.at(static_cast<size_t>(event)) || is_in_base_.at(static_cast<size_t>(event));
  }

  void on_register(Runner& runner) override {
    Base::on_register(runner);
    with_python([&] {
      py::dict methods;
      offer_methods(methods);
      hook_->attr("_builtin") = methods;
    });
    call<void>(runner, "on_register");
  }

  void serialize(State& state) override {
    Base::serialize(state);
    Value own;
    if (!state.is_loading()) own = with_python([&] { return to_value(hook_->attr("state_dict")()); });
    const bool is_empty = own.is_null() || own == Value(Dict{});
    if (state.is_loading() || !is_empty) state("state_dict", own);
    if (state.is_loading() && !own.is_null()) with_python([&] { hook_->attr("load_state_dict")(own); });
  }

#define HOOKLINE_DISPATCH(event)                                                                            \
  void event(Runner& runner) override {                                                                     \
    is_in_python_.at(static_cast<size_t>(Event::event)) ? call<void>(runner, #event) : Base::event(runner); \
  }
  HOOKLINE_FOR_EACH_EVENT(HOOKLINE_DISPATCH)
#undef HOOKLINE_DISPATCH

 protected:
  template <class Result, class... Arguments>
  Result call(Runner& runner, const char* method, const Arguments&... arguments) {
    return runner_->call<Result>(runner,
                                 [&](const py::object& self) { return hook_->attr(method)(self, arguments...); });
  }

  /// A function for Python that calls `method` with this hook and the runner, for as long as both exist.
  template <class... Arguments, class Method>
  py::cpp_function offer(Method method) {
    return [weak = this->weak_from_this(), runner = runner_, method](Arguments... arguments) {
      const auto self = weak.lock();
      if (!self) throw Error("this hook's run has ended");
      return runner->run_in_engine([&](Runner& running) { return method(*self, running, arguments...); });
    };
  }

  virtual void offer_methods(py::dict& methods) {
#define HOOKLINE_OFFER(event) \
  methods[#event] = offer([](HostedHook& self, Runner& runner) { self.Base::event(runner); });
    if constexpr (!std::same_as<Base, Hook>) {
      HOOKLINE_FOR_EACH_EVENT(HOOKLINE_OFFER)
    }
#undef HOOKLINE_OFFER
  }

 private:
  Object hook_;
  std::shared_ptr<RunnerRef> runner_;
  Priority priority_;
  std::array<bool, kEvents.size()> is_in_python_{};
  std::array<bool, kEvents.size()> is_in_base_{};
};

struct SilentLogger final : LoggerHook {
  void log(Runner& /*runner*/, const LogRecord& /*record*/) override {}
};

class HostedLoggerHook final : public HostedHook<LoggerHook> {
 public:
  using HostedHook::HostedHook;

 private:
  void log(Runner& runner, const LogRecord& record) override { call<void>(runner, "log", LogRecord(record)); }
};

class HostedOptimizerHook final : public HostedHook<OptimizerHook> {
 public:
  using HostedHook::HostedHook;

 private:
  bool should_update(Runner& runner) override { return call<bool>(runner, "should_update"); }
  void backward(Runner& runner, double factor) override { call<void>(runner, "backward", factor); }
  void filter_gradients(Runner& runner) override { call<void>(runner, "filter_gradients"); }

  UpdateReport step(Runner& runner) override {
    return call<std::optional<UpdateReport>>(runner, "step")
        .value_or(UpdateReport{.loss_scale = loss_scale().value_or(1)});
  }

  void offer_methods(py::dict& methods) override {
    HostedHook::offer_methods(methods);
    // Each runs only while this object lives.
    methods["should_update"] =
        offer([this](auto& /*self*/, Runner& runner) { return OptimizerHook::should_update(runner); });
    methods["backward"] = offer<double>(
        [this](auto& /*self*/, Runner& runner, double factor) { OptimizerHook::backward(runner, factor); });
    methods["filter_gradients"] =
        offer([this](auto& /*self*/, Runner& runner) { OptimizerHook::filter_gradients(runner); });
    methods["step"] = offer([this](auto& /*self*/, Runner& runner) { return OptimizerHook::step(runner); });
    methods["loss_scale"] = offer([this](auto& /*self*/, Runner& /*runner*/) { return loss_scale(); });
  }
};

}  // namespace

std::shared_ptr<Hook> host_hook(const py::object& hook, const std::shared_ptr<RunnerRef>& runner,
                                const std::string& origin) {
  const py::module_ bases = py::module_::import("hookline.hooks");
  const bool is_logger = py::isinstance(hook, bases.attr("LoggerHook"));
  if (!is_logger && !py::isinstance(hook, bases.attr("OptimizerHook")))
    return std::make_shared<HostedHook<Hook>>(hook, runner, Hook());
  const Config options = Config::from(to_value(hook.attr("options")), origin);
  std::shared_ptr<Hook> made;
  if (is_logger) {
    made = std::make_shared<HostedLoggerHook>(hook, runner, SilentLogger(), options);
  } else {
    made = std::make_shared<HostedOptimizerHook>(hook, runner, OptimizerHook(), options);
  }
  options.reject_unread(is_logger ? "LoggerHook" : "OptimizerHook");
  return made;
}

void bind_hook(py::module_& module) {
  py::list events;
  for (const EventInfo& event : kEvents) events.append(event.name);
  module.attr("EVENTS") = py::tuple(events);

  py::class_<LogRecord>(module, "LogRecord", "One line of a log.")
      .def_property_readonly("mode",
                             [](const LogRecord& record) { return record.mode == Mode::train ? "train" : "val"; })
      .def_readonly("epoch", &LogRecord::epoch, "Counted from 1.")
      .def_readonly("iter", &LogRecord::iter, "Of `iters`, in the epoch or in the run.")
      .def_readonly("iters", &LogRecord::iters)
      .def_readonly("step", &LogRecord::step, "The run's iterations that are done, this one included.")
      .def_readonly("lr", &LogRecord::lr, "For each optimizer, by name.")
      .def_readonly("values", &LogRecord::values, "Averages since the last record, or the metrics of a validation.")
      .def_readonly("health", &LogRecord::health, "grad_norm, skipped_updates, throughput and momentum.")
      .def("tagged", &LogRecord::tagged, "All its numbers under a dashboard's names, such as train/loss.");
}

}  // namespace hookline::python
