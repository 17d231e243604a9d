// Where a run is, and how to steer it.

#include <hookline/python/binding/runner.h>

#include <pybind11/stl/filesystem.h>

#include <hookline/optim/precision.h>
#include <hookline/python/binding/components.h>
#include <hookline/runner/event_table.h>

namespace hookline::python {
namespace {

using namespace py::literals;

struct Status {
  const char* name;
  Value (*read)(Runner&);
  const char* doc;
};

template <auto kMethod>
Value read(Runner& runner) {
  return (runner.*kMethod)();
}

Value read_metrics(Runner& runner) {
  Dict metrics;
  for (const auto& [name, score] : runner.metrics()) metrics.set(name, score);
  return metrics;
}

/// These can still be read after the run.
constexpr auto kStatus = std::to_array<Status>({
    {"epoch", read<&Runner::epoch>, "Counted from 0. It advances after after_train_epoch."},
    {"iter", read<&Runner::iter>, "Training iterations since the start of the run."},
    {"inner_iter", read<&Runner::inner_iter>, "Batches since the start of the current pass."},
    {"epoch_length", read<&Runner::epoch_length>, "Batches in the current pass."},
    {"max_epochs", read<&Runner::max_epochs>, ""},
    {"max_iters", read<&Runner::max_iters>, ""},
    {"num_updates", read<&Runner::num_updates>, "Since the start of the run, skipped ones included."},
    {"max_updates", read<&Runner::max_updates>, ""},
    {"is_epoch_based", read<&Runner::is_epoch_based>, ""},
    {"is_evaluating", read<&Runner::is_evaluating>, "A val phase of the workflow is no evaluation."},
    {"is_interrupted", read<&Runner::is_interrupted>, "Whether a signal has asked the run to stop."},
    {"rank", read<&Runner::rank>, ""},
    {"world_size", read<&Runner::world_size>, ""},
    {"seed", read<&Runner::seed>, ""},
    {"timestamp", read<&Runner::timestamp>, "The start of the run, as in the names of its log files."},
    {"config", read<&Runner::config>, "A copy of the run's config."},
    {"metrics", read_metrics, "A copy of the last validation's results. log_scalar adds to them during one."},
    {"mode", [](Runner& now) { return Value(now.mode() == Mode::train ? "train" : "val"); }, "train or val."},
    {"opt_level", [](Runner& now) { return Value(now.precision().level); }, "O0 to O3."},
    {"work_dir", [](Runner& now) { return Value(now.work_dir().string()); }, ""},
    {"checkpoint_dir", [](Runner& now) { return Value(now.checkpoint_dir().string()); }, ""},
    {"stop_reason", [](Runner& now) { return now.stop_reason() ? Value(now.stop_reason().value_or("")) : Value(); },
     "Set once a stop has been requested."},
});

Event event_named(const std::string& name) {
  std::vector<std::string> names;
  for (const EventInfo& event : kEvents) {
    if (event.name == name) return static_cast<Event>(names.size());
    names.emplace_back(event.name);
  }
  throw Error(concat("unknown event ", in_quotes(name), "; ", suggest(name, names)));
}

Priority priority_from(const Value& value) { return Priority::from(Config::from(value, "priority")); }

Checkpoint to_checkpoint(const Value& all) {
  Checkpoint checkpoint{all.at("meta").dict(), all.at("state_dict").dict(), all.get("optimizer"), all.dict()};
  for (const char* key : {"meta", "state_dict", "optimizer"}) checkpoint.other.erase(key);
  return checkpoint;
}

/// For the engine, which calls it without the GIL.
std::function<void()> to_callable(RunnerRef& self, const py::function& function) {
  return [self = self.shared_from_this(), &runner = self.get(), function = Object(function)] {
    self->call<void>(runner, [&](const py::object& /*self*/) { return (*function)(); });
  };
}

/// A method of the engine's runner as one of Python's.
template <class Result, class... Arguments>
auto forwarded(Result (Runner::*method)(Arguments...)) {
  return [method](RunnerRef& self, Arguments... arguments) {
    return self.run_in_engine([&](Runner& runner) { return (runner.*method)(std::forward<Arguments>(arguments)...); });
  };
}

void bind_hooks_and_events(py::class_<RunnerRef, std::shared_ptr<RunnerRef>>& runner) {
  runner
      .def("_register_hook",
           [](RunnerRef& self, const py::object& hook, const Value& priority, const std::string& id) {
             const std::shared_ptr<Hook> made = py::isinstance<py::dict>(hook)
                                                    ? self.registries->hooks.build(Config::from(to_value(hook), id))
                                                    : host_hook(hook, self.shared_from_this(), id);
             const auto chosen = priority.is_null() ? std::nullopt : std::optional(priority_from(priority));
             return self.run_in_engine([&](Runner& now) { return now.register_hook(made, chosen, id); });
           })
      .def(
          "emit",
          [](RunnerRef& self, const std::string& event) {
            self.run_in_engine([&](Runner& now) { now.emit(event_named(event)); });
          },
          "event"_a, "For a hook that does the update itself.")
      .def(
          "is_emitting",
          [](RunnerRef& self, const std::string& event) { return self.get().is_emitting(event_named(event)); },
          "event"_a)
      .def(
          "at_exit",
          [](RunnerRef& self, const py::function& function) { self.get().at_exit(to_callable(self, function)); },
          "function"_a, "Calls it when the run ends, however it does, once the last checkpoint is on disk.")
      .def(
          "at_start",
          [](RunnerRef& self, const py::function& function) { self.get().at_start(to_callable(self, function)); },
          "function"_a, "Calls it after before_run, once a resumed run's generators are restored.")
      .def(
          "at_resume",
          [](RunnerRef& self, const py::function& function) {
            self.get().at_resume([self = self.shared_from_this(), &runner = self.get(),
                                  function = Object(function)](Checkpoint& checkpoint) {
              checkpoint = to_checkpoint(self->call<Value>(runner, [&](const py::object& /*self*/) {
                py::object lent = to_python(checkpoint.to_value());
                (*function)(lent);
                return lent;
              }));
            });
          },
          "function"_a, "In on_register: calls it with a checkpoint that is about to be resumed, which it may change.")
      .def(
          "defer",
          [](RunnerRef& self, const py::function& function) {
            self.run_in_engine([read = to_callable(self, function)](Runner& now) { now.defer(read); });
          },
          "function"_a, "For code that reads a GPU's results, and can do so an iteration late.")
      .def(
          "trace",
          [](RunnerRef& self, const std::optional<py::function>& observer) {
            if (!observer) return self.get().trace(nullptr);
            self.get().trace([observer = Object(*observer)](const Span& span) {
              const auto seconds = [](Span::Clock::time_point time) {
                return std::chrono::duration<double>(time.time_since_epoch()).count();
              };
              with_python([&] { (*observer)(span.name, span.category, seconds(span.begin), seconds(span.end)); });
            });
          },
          "observer"_a, "Calls observer(name, event, begin, end) after each hook, forward pass and wait for data.");
}

void bind_passes(py::class_<RunnerRef, std::shared_ptr<RunnerRef>>& runner) {
  runner
      .def("_evaluate",
           [](RunnerRef& self, const py::object& loader, const py::list& metrics) {
             std::vector<std::shared_ptr<Metric>> made;
             for (const py::handle metric : metrics) {
               made.push_back(py::isinstance<py::dict>(metric)
                                  ? self.registries->metrics.build(Config::from(to_value(metric), "metrics"))
                                  : host_metric(py::reinterpret_borrow<py::object>(metric)));
             }
             return self.run_in_engine(
                 [&, hosted = host_loader(loader)](Runner& now) { return now.evaluate(*hosted, made); });
           })
      .def(
          "predict",
          [](RunnerRef& self, const py::object& batch) {
            return self.run_in_engine([fields = to_batch(batch)](Runner& now) { return now.predict(fields); });
          },
          "batch"_a, "What the model predicts for a batch, in val mode and without events.")
      .def("forward", forwarded(&Runner::forward), "Runs the model on the current batch again, and replaces outputs.")
      .def(
          "forward_without_grad",
          [](RunnerRef& self, const py::function& after_each) {
            self.run_in_engine([&](Runner& now) {
              now.forward_without_grad([&] {
                return self.call<bool>(now, [&](const py::object& /*self*/) { return py::bool_(after_each()); });
              });
            });
          },
          "after_each"_a,
          "Forward passes in training mode over the epoch's first batches, while after_each() is true.");
}

void bind_steering(py::class_<RunnerRef, std::shared_ptr<RunnerRef>>& runner) {
  runner
      .def("request_stop", forwarded(&Runner::request_stop), "reason"_a = "a hook asked for it",
           "The current iteration is finished. One rank's request stops all.")
      .def(
          "request_checkpoint",
          [](RunnerRef& self, const std::optional<std::filesystem::path>& file, bool save_optimizer, bool is_latest,
             const std::optional<py::function>& on_written) {
            CheckpointRequest request{file.value_or(""), save_optimizer, is_latest};
            if (on_written)
              request.on_written = [function = Object(*on_written)] { with_python([&] { (*function)(); }); };
            self.get().request_checkpoint(std::move(request));
          },
          "file"_a = py::none(), "save_optimizer"_a = true, "is_latest"_a = true, "on_written"_a = py::none(),
          "It is written in the background, once the current event has reached every hook.")
      .def(
          "log_scalar",
          [](RunnerRef& self, std::string_view name, double value) { self.get().log_scalar(name, value); }, "name"_a,
          "value"_a, "In training, loggers show its average. In validation, its average joins the metrics.")
      .def(
          "latest_logged",
          [](RunnerRef& self) { return self.run_in_engine([](Runner& now) { return now.log_buffer().latest(); }); },
          "The last value of everything that training has logged.")
      .def("add_loss", forwarded(&Runner::add_loss), "name"_a, "term"_a,
           "In before_backward: adds the term's mean to the loss, and logs it.")
      .def("claim_file", forwarded(&Runner::claim_file), "file"_a, "Moves another run's file of this name aside.")
      .def("set_meta", forwarded(&Runner::set_meta), "key"_a, "value"_a, "Every checkpoint's meta gets it.")
      .def("add_to_setup", forwarded(&Runner::add_to_setup), "key"_a, "value"_a,
           "In on_register: a resume reports it if it has changed.")
      .def(
          "load_weights",
          [](RunnerRef& self, const std::filesystem::path& file) {
            return self.run_in_engine([&](Runner& now) { return now.load_weights(file); });
          },
          "file"_a, "Loads what fits from a file or a URL, and returns the file's meta.")
      .def("release_cached_memory", [](RunnerRef& self) { self.get().release_cached_memory(); })
      .def(
          "set_accumulation",
          [](RunnerRef& self, int64_t steps, bool flushes_last) { self.get().set_accumulation({steps, flushes_last}); },
          "steps"_a, "flushes_last"_a = false, "For a hook that does the update itself: tells the schedules its pace.")
      .def("report_update", forwarded(&Runner::report_update), "report"_a = UpdateReport{},
           "For a hook that does the update itself: counts it, and emits after_optimizer_step.");
}

}  // namespace

Runner& RunnerRef::get() const {
  if (runner_ == nullptr) throw Error("this needs a run in progress; use it in a hook");
  return *runner_;
}

void RunnerRef::detach(bool remembers) {
  if (remembers) {
    for (const Status& status : kStatus) final_status_.set(status.name, status.read(get()));
  }
  runner_ = nullptr;
  ++run_number_;
}

Value RunnerRef::status(const std::string& name) const {
  if (runner_ == nullptr && !final_status_.empty()) return final_status_.at(name);
  return std::ranges::find(kStatus, name, &Status::name)->read(get());
}

py::object RunnerRef::batch() {
  if (!lent_.batch) lent_.batch = batch_to_python(get().batch());
  return lent_.batch;
}

void RunnerRef::set_batch(const py::object& batch) {
  get();
  lent_.batch = batch;
}

py::object RunnerRef::checkpoint() {
  if (!lent_.checkpoint) lent_.checkpoint = to_python(get().checkpoint().to_value());
  return lent_.checkpoint;
}

void RunnerRef::take_back() {
  if (lent_.batch) {
    Batch& before = runner_->batch();
    Batch now = to_batch(lent_.batch);
    if (!is_from_python(before) && py::isinstance<py::dict>(lent_.batch)) now.payload = before.payload;
    const std::optional<int64_t> samples = std::exchange(before.num_samples, std::nullopt);
    if (count_samples(now) == count_samples(before)) now.num_samples = samples;
    before = std::move(now);
  }
  if (lent_.checkpoint) runner_->checkpoint() = to_checkpoint(to_value(lent_.checkpoint));
}

void bind_runner(py::module_& module) {
  py::class_<HookHandle>(module, "HookHandle").def("remove", &HookHandle::remove);
  py::class_<UpdateReport>(module, "UpdateReport", "How an update went.")
      .def(py::init([](bool skipped, double grad_norm, double loss_scale) {
             return UpdateReport{skipped ? Skip::non_finite_gradient : Skip::no, grad_norm, loss_scale};
           }),
           "skipped"_a = false, "grad_norm"_a = 0.0, "loss_scale"_a = 1.0)
      .def_property_readonly("skipped", &UpdateReport::skipped)
      .def_property_readonly("reason", &UpdateReport::reason)
      .def_readonly("grad_norm", &UpdateReport::grad_norm, "Unscaled, before clipping.")
      .def_readonly("loss_scale", &UpdateReport::loss_scale)
      .def_readonly("skipped_in_a_row", &UpdateReport::skipped_in_a_row);

  py::class_<RunnerRef, std::shared_ptr<RunnerRef>> runner(module, "Runner");
  runner.def(py::init<>());
  for (const Status& status : kStatus)
    runner.def_property_readonly(
        status.name, [name = std::string(status.name)](const RunnerRef& self) { return self.status(name); },
        status.doc);
  runner.def_property_readonly("is_running", &RunnerRef::is_running)
      .def_property_readonly("device", [](RunnerRef& self) { return self.get().device(); })
      .def_property_readonly(
          "loss", [](RunnerRef& self) { return self.get().loss(); },
          "The total loss of the current batch on this rank, as a number.")
      .def_property_readonly(
          "last_update",
          [](RunnerRef& self) { return self.run_in_engine([](Runner& now) { return now.last_update(); }); })
      .def_property_readonly(
          "error", [](RunnerRef& self) { return self.get().error() ? exception_for(self.get().error()) : py::none(); },
          "The exception that is ending the run, if any.")
      .def_property("batch", &RunnerRef::batch, &RunnerRef::set_batch,
                    "As the loader gave it, on the device. Before an iteration, a hook may change or replace it.")
      .def_property_readonly("checkpoint", &RunnerRef::checkpoint,
                             "The dict that is about to be saved, which a hook may change, or that was just loaded.");
  bind_hooks_and_events(runner);
  bind_passes(runner);
  bind_steering(runner);
  bind_training_state(module, runner);
}

}  // namespace hookline::python
