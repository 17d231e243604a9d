// Python as the host of a recipe: its types in the registries, and the ways to start a run.

#include <hookline/recipe/host.h>

#include <pybind11/stl/filesystem.h>

#include <hookline/parallel/groups.h>
#include <hookline/python/binding/components.h>
#include <hookline/python/binding/generators.h>
#include <hookline/recipe/dialects/dialects.h>
#include <hookline/recipe/process_settings.h>
#include <hookline/recipe/python_recipe.h>
#include <hookline/recipe/recipe.h>
#include <hookline/recipe/registries.h>
#include <hookline/tools/cli/command.h>

namespace hookline::python {
namespace {

/// A hookline.registry.Entry: how to build one type, and what its constructor takes.
class PythonType {
 public:
  explicit PythonType(const py::handle& entry)
      : build_(entry.attr("build")),
        required_(entry.attr("required").cast<std::vector<std::string>>()),
        optional_(entry.attr("optional").cast<Dict>()),
        takes_any_(entry.attr("takes_any").cast<bool>()) {}

  /// The component is built when it is first needed, so that `check` runs none of its code.
  template <class T, class Wrap>
  typename Registry<T>::Parser parser(Wrap wrap) const {
    return [type = *this, wrap](const Config& config, const Registries& /*registries*/) -> Builder<T> {
      if (std::same_as<T, Dataset> && config.has("test_mode") && !config.is_probe()) config.get<bool>("test_mode");
      return [type, wrap, options = type.read_options(config, std::same_as<T, Hook>), origin = config.where(),
              made = std::make_shared<std::shared_ptr<T>>()] {
        if (!*made) *made = with_python([&] { return wrap((*type.build_)(options), origin); });
        return *made;
      };
    };
  }

 private:
  Dict read_options(const Config& config, bool is_hook) const {
    Dict options;
    for (const std::string& key : required_) options.set(key, config.get<Value>(key));
    const std::vector<std::string> given = config.keys();
    for (const auto& [key, shown_default] : optional_) {
      const Value option = config.get<Value>(key, shown_default);
      if (std::ranges::count(given, key) > 0) options.set(key, config.has(key) ? option : Value());
    }
    if (!takes_any_ || config.is_probe()) return options;
    // A dialect has read some of a hook's options already, such as a logger's interval.
    for (const std::string& key : is_hook ? given : config.unread_keys().keys()) {
      if (!is_hook || (key != "type" && key != "priority" && key != "name")) options.set(key, config.get<Value>(key));
    }
    return options;
  }

  Object build_;
  std::vector<std::string> required_;
  Dict optional_;
  bool takes_any_;
};

template <class T>
auto without_origin(std::shared_ptr<T> (*wrap)(const py::object&)) {
  return [wrap](const py::object& made, const std::string& /*origin*/) { return wrap(made); };
}

/// From a hookline._upstream.substitution.Substitution.
Substitution to_substitution(const Value& given) {
  Substitution result{.settings = given.at("settings").dict(),
                      .follows_toolbox = given.at("follows_toolbox").boolean()};
  for (const Value& pair : given.at("unsupported").list())
    result.findings.push_back({.key = pair.list().at(0).text(), .message = pair.list().at(1).text()});
  for (const Value& each : given.at("components").list()) {
    const Config entry = Config::from(each);
    result.components.push_back({entry.get<std::string>("key"), entry.get<std::string>("type"),
                                 entry.get<std::string>("source"), entry.get<std::vector<std::string>>("reasons")});
  }
  return result;
}

/// Around a hookline._host.Host.
class PythonHost final : public Host {
 public:
  explicit PythonHost(const py::object& host)
      : host_(host), runner_(host.attr("runner").cast<std::shared_ptr<RunnerRef>>()) {}
  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only remembering can throw.
  ~PythonHost() override { runner_->detach(/*remembers=*/false); }

  void add_types(Registries& registries) override {
    runner_->registries = &registries;
    with_python([&] {
      const auto hook = [runner = runner_](const py::object& made, const std::string& origin) {
        return host_hook(made, runner, origin);
      };
      add_to(registries.hooks, hook);
      add_to(registries.models, without_origin(host_model));
      add_to(registries.datasets, without_origin(host_dataset));
      add_to(registries.collate_fns, without_origin(host_collate_fn));
      add_to(registries.metrics, without_origin(host_metric));
      add_to(registries.optimizers, without_origin(host_optimizer));
    });
  }

  std::string import_module(const std::string& name, const std::filesystem::path& folder) override {
    return with_python([&] { return to_value(host_->attr("import_module")(Value(name), folder)).text(); });
  }

  Substitution substitute(const Config& config, const std::vector<Finding>& faults,
                          const RecipeOptions& options) override {
    List pairs;
    for (const Finding& fault : faults) pairs.emplace_back(List{fault.key, fault.message});
    const Value request = Dict{{"config", config.peek()},           {"file", config.file().string()},
                               {"dialect", detect_dialect(config)}, {"faults", pairs},
                               {"evaluates", options.evaluates},    {"tests", options.tests},
                               {"predicts", options.predicts}};
    return to_substitution(with_python([&] { return to_value(host_->attr("substitute")(request)); }));
  }

  bool predicts() override {
    return with_python([&] { return host_->attr("predicts")().cast<bool>(); });
  }

  std::vector<Prediction::Class> predict(const std::filesystem::path& image, const Dict& meta) override {
    const Value found = with_python([&] { return to_value(host_->attr("predict")(Value(image.string()), meta)); });
    std::vector<Prediction::Class> classes;
    for (const Value& each : found.list()) {
      classes.push_back({each.at("label").integer(), each.at("name").text(), each.at("score").real()});
      for (const Value& side : each.at("box").list()) classes.back().box.push_back(side.real());
    }
    return classes;
  }

  void export_onnx(const OnnxExport& request) override {
    with_python([&] {
      const auto load = [&](const Value& file) { return without_python([&] { return request.load(file.text()); }); };
      const auto score = [&](const Value& images) { return without_python([&] { return request.score(images); }); };
      host_->attr("export_onnx")(request.settings, py::cpp_function(load), py::cpp_function(score));
    });
  }

  std::shared_ptr<Generators> generators() override { return make_generators(); }

  std::shared_ptr<void> join(const World& world) override {
    if (!world.is_launched()) return nullptr;
    with_python(
        [&] { host_->attr("join")(world.groups().both, world.groups().both->getStore(), to_lower(world.backend())); });
    return {nullptr, [this](void* /*nothing*/) { end_with("leave"); }};
  }

  std::shared_ptr<void> attach(Runner& runner, int64_t epoch_length) override {
    std::shared_ptr<void> attached(nullptr, [this](void* /*nothing*/) {
      const py::gil_scoped_acquire gil;
      runner_->detach(/*remembers=*/runner_->is_running());
    });
    runner_->call<void>(runner, [&](const py::object& /*runner*/) { return host_->attr("attach")(epoch_length); });
    return attached;
  }

 private:
  template <class T, class Wrap>
  void add_to(Registry<T>& registry, const Wrap& wrap) {
    for (const auto& [name, entry] : host_->attr("entries")(registry.kind()).template cast<py::dict>())
      registry.add(name.template cast<std::string>(), PythonType(entry).parser<T>(wrap), Replace::yes);
  }

  void end_with(const char* method) const noexcept {
    try {
      with_python([&] { host_->attr(method)(); });
    } catch (...) {
      log_warning("Python could not ", method, " the job: ", message_of(std::current_exception()));
    }
  }

  Object host_;
  std::shared_ptr<RunnerRef> runner_;
};

int train(const py::object& host_object, const Config& config, bool amp, const std::string& launcher,
          bool keep_freed_memory, bool is_from_keywords) {
  const OrderedMap<Launcher> launchers{{"auto", Launcher::automatic},
                                       {"none", Launcher::none},
                                       {"pytorch", Launcher::pytorch},
                                       {"slurm", Launcher::slurm},
                                       {"mpi", Launcher::mpi}};
  const RecipeOptions options{
      .mixed_precision = amp,
      .launcher = launchers.at(Config{{"launcher", launcher}}.choice("launcher", launchers.keys())),
      .keep_freed_memory = keep_freed_memory,
      .is_embedded = true,
      .is_from_keywords = is_from_keywords};
  PythonHost host(host_object);
  return without_python([&] {
    const ProcessSettings settings;
    const std::unique_ptr<Registries> registries = builtin_registries();
    registries->context.host = &host;
    host.add_types(*registries);
    return Recipe(config, *registries, options).train();
  });
}

int command(const py::object& host_object, const Value& program, const Value& words) {
  const auto texts = [](const Value& list) {
    std::vector<std::string> all;
    for (const Value& word : list.list()) all.push_back(word.text());
    return all;
  };
  PythonHost host(host_object);
  return without_python([&] {
    return run_command(texts(program), texts(words), &host, [&](const std::exception_ptr& error) {
      with_python([&] { host_object.attr("explain")(python_cause_of(error)); });
    });
  });
}

}  // namespace

void bind_host(py::module_& module) {
  py::class_<Config>(module, "Config")
      .def(py::init(&Config::from))
      .def_static("load", &load_recipe, py::call_guard<py::gil_scoped_release>())
      .def("set", &Config::set)
      .def("values", &Config::peek)
      .def("dialect", &detect_dialect);
  module.def("builtin_types", [](const std::string& kind) {
    std::vector<std::string> names;
    builtin_registries()->for_each([&](const auto& registry) {
      if (registry.kind() == kind) names = registry.names();
    });
    return names;
  });
  module.def("train", train);
  module.def("command", command);
  module.def("set_python", set_python);
  module.def("launch_ranks", launch_ranks, py::call_guard<py::gil_scoped_release>());
  module.def("is_launched_rank", is_launched_rank);
}

}  // namespace hookline::python
