#pragma once

// Calling Python from the engine. The engine runs without the GIL, and each call takes it.

#include <memory>
#include <stdexcept>

#include <torch/csrc/utils/pybind.h>

#include <hookline/core/error.h>

namespace hookline::python {

namespace py = pybind11;

/// A reference that may be copied and dropped without the GIL.
class Object {
 public:
  Object() = default;
  explicit Object(py::object object);

  explicit operator bool() const { return object_ != nullptr; }
  const py::object& operator*() const { return *object_; }
  const py::object* operator->() const { return object_.get(); }

 private:
  std::shared_ptr<py::object> object_;
};

/// Carries a Python exception through the engine, which nests it in errors of its own.
class PythonError : public std::runtime_error {
 public:
  PythonError(const std::string& message, Object exception) : runtime_error(message), exception(std::move(exception)) {}

  Object exception;
};

/// Autograd leaves a Python error of the backward pass set on the thread, where it would spoil the next call.
void set_aside_backward_error();
[[noreturn]] void throw_into_engine(const py::error_already_set& error);

/// Runs `work` with the GIL. What it returns must not need the GIL.
template <class Work>
auto with_python(const Work& work) {
  const py::gil_scoped_acquire gil;
  set_aside_backward_error();
  try {
    return work();
  } catch (const py::error_already_set& error) {
    throw_into_engine(error);
  }
}

/// Runs `work` without the GIL, as a backward pass, a collective and whatever waits for another thread must.
template <class Work>
auto without_python(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

/// The Python exception at the root of an error, with the engine's context as a note. None if there is none.
py::object python_cause_of(const std::exception_ptr& error);
/// That, or else a hookline.Error.
py::object exception_for(const std::exception_ptr& error);

/// Makes the engine's exceptions arrive in Python as those.
void translate_errors();

}  // namespace hookline::python
