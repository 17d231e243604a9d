// hookline._C, and the log.

#include <hookline/core/log.h>
#include <hookline/python/binding/components.h>
#include <hookline/python/binding/generators.h>

namespace hookline::python {
namespace {

/// Around a hookline._console.Console.
class PythonConsole final : public Console {
 public:
  explicit PythonConsole(const py::object& console)
      : console_(console),
        width_(console.attr("width").cast<int>()),
        is_notebook_(console.attr("is_notebook").cast<bool>()) {}

  void write(LogLevel level, const std::string& line) override {
    call("write", Value(line), level >= LogLevel::warning);
  }
  void set_status(const std::string& text) override { call("set_status", Value(text)); }
  int width() const override { return width_; }
  bool hides_lines_behind_status() const override { return !is_notebook_; }

 private:
  /// A run goes on without its console.
  template <class... Arguments>
  void call(const char* method, const Arguments&... arguments) const {
    with_python([&] {
      try {
        console_->attr(method)(arguments...);
      } catch (const py::error_already_set& error) {
        if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
      }
    });
  }

  Object console_;
  int width_;
  bool is_notebook_;
};

void bind_log(py::module_& module) {
  module.def("set_console", [](const py::object& console) {
    set_console(console.is_none() ? nullptr : std::make_shared<PythonConsole>(console));
  });
  module.def(
      "log_info", [](const Value& message) { log_info(message.text()); }, py::arg("message"),
      "Writes to the run's console and log file, on rank 0.");
  module.def(
      "log_warning", [](const Value& message) { log_warning(message.text()); }, py::arg("message"),
      "As log_info, to standard error.");
}

}  // namespace
}  // namespace hookline::python

PYBIND11_MODULE(_C, module) {  // NOLINT(bugprone-*,clang-diagnostic-reserved-identifier)
  using namespace hookline::python;
  module.doc() = "The engine. Use it through the hookline package.";
  translate_errors();
  bind_log(module);
  bind_generators(module);
  bind_model(module);
  bind_data(module);
  bind_hook(module);
  bind_runner(module);
  bind_host(module);
}
