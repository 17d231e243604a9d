#pragma once

#include <hookline/core/scope_exit.h>
#include <hookline/python/binding/values.h>
#include <hookline/runner/hook.h>

namespace hookline::python {

/// The base of hookline.Runner. It refers to the engine's runner while there is one, and remembers where that ended.
/// Use it with the GIL, unless a function says otherwise.
class RunnerRef : public std::enable_shared_from_this<RunnerRef> {
 public:
  /// Throws if no run is in progress.
  Runner& get() const;
  bool is_running() const { return runner_ != nullptr; }
  /// Rises with each run, so that what belongs to an earlier one can tell.
  int64_t run_number() const { return run_number_; }

  void attach(Runner& runner) { runner_ = &runner; }
  /// Remembers the position and the results first, unless the runner has gone already.
  void detach(bool remembers);
  /// One of those, by its name in Python.
  Value status(const std::string& name) const;

  /// Without the GIL: calls Python code that is given this object. What it does to the batch or the checkpoint counts.
  template <class Result, class Work>
  Result call(Runner& runner, const Work& work) {
    return with_python([&] {
      attach(runner);
      const ScopeExit leave([this, outer = std::exchange(lent_, {})] { lent_ = outer; });
      const py::object result = work(py::cast(shared_from_this()));
      take_back();
      return result.template cast<Result>();
    });
  }

  /// For a call from Python that may log, wait, run the model or emit events.
  template <class Work>
  auto run_in_engine(const Work& work) {
    Runner& runner = get();
    take_back();
    return without_python([&] { return work(runner); });
  }

  py::object batch();
  void set_batch(const py::object& batch);
  py::object checkpoint();

  /// Of the run in progress.
  const Registries* registries = nullptr;

 private:
  /// What the Python code that is running has asked for, and may change in place.
  struct Lent {
    py::object batch;
    py::object checkpoint;
  };

  void take_back();

  Runner* runner_ = nullptr;
  int64_t run_number_ = 0;
  Lent lent_;
  Dict final_status_;
};

void bind_runner(py::module_& module);
void bind_training_state(py::module_& module, py::class_<RunnerRef, std::shared_ptr<RunnerRef>>& runner);

}  // namespace hookline::python
