#include <hookline/python/binding/calls.h>

#include <torch/csrc/Exceptions.h>

#include <hookline/python/binding/values.h>

namespace hookline::python {
namespace {

py::object error_class(const char* name) { return py::module_::import("hookline.errors").attr(name); }

/// It is never destroyed, since a thread may end after the interpreter.
py::object& backward_error() {
  thread_local auto* const error = new py::object;
  return *error;
}

py::object with_traceback(const py::error_already_set& error) {
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  return error.value();
}

std::exception_ptr innermost(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::nested_exception& outer) {
    return outer.nested_ptr() ? innermost(outer.nested_ptr()) : error;
  } catch (...) {
    return error;
  }
}

}  // namespace

Object::Object(py::object object)
    : object_(new py::object(std::move(object)), [](const py::object* dropped) {
        const py::gil_scoped_acquire gil;
        delete dropped;
      }) {}

void set_aside_backward_error() {
  if (PyErr_Occurred() != nullptr) backward_error() = with_traceback(py::error_already_set());
}

void throw_into_engine(const py::error_already_set& error) {
  const auto message = error_class("describe")(error.value()).cast<Value>().text();
  if (error.matches(error_class("ConfigError"))) throw ConfigError(message);
  throw PythonError(message, Object(with_traceback(error)));
}

py::object python_cause_of(const std::exception_ptr& error) {
  set_aside_backward_error();
  const std::exception_ptr root = innermost(error);
  py::object cause;
  try {
    std::rethrow_exception(root);
  } catch (const PythonError& ours) {
    cause = *ours.exception;
  } catch (python_error& of_autograd) {
    cause = of_autograd.value != nullptr ? py::reinterpret_borrow<py::object>(of_autograd.value) : backward_error();
  } catch (...) {
    return py::none();
  }
  if (!cause) return py::none();
  const std::string whole = message_of(error);
  const size_t end = whole.find(": " + message_of(root));
  if (root != error) error_class("add_note")(cause, Value("hookline: " + whole.substr(0, end)));
  return cause;
}

py::object exception_for(const std::exception_ptr& error) {
  if (py::object cause = python_cause_of(error); !cause.is_none()) return cause;
  try {
    std::rethrow_exception(error);
  } catch (const ConfigError& fault) {
    return error_class("ConfigError")(Value(fault.what()));
  } catch (...) {
    return error_class("Error")(Value(message_of(error)));
  }
}

void translate_errors() {
  py::register_local_exception_translator([](std::exception_ptr error) {  // NOLINT(performance-unnecessary-value-param)
    try {
      std::rethrow_exception(error);
    } catch (const py::builtin_exception&) {
      throw;
    } catch (...) {
      const py::object exception = exception_for(error);
      backward_error() = {};
      PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
    }
  });
}

}  // namespace hookline::python
