#pragma once

// The engine's interfaces around Python's components. Each takes an adapter from the package, and needs the GIL.

#include <hookline/core/metric.h>
#include <hookline/core/model.h>
#include <hookline/optim/optimizer.h>
#include <hookline/python/binding/runner.h>
#include <hookline/python/binding/values.h>
#include <hookline/recipe/host.h>

namespace hookline::python {

std::shared_ptr<Model> host_model(const py::object& adapter);
std::shared_ptr<Dataset> host_dataset(const py::object& adapter);
std::unique_ptr<Loader> host_loader(const py::object& adapter);
std::shared_ptr<CollateFn> host_collate_fn(const py::object& function);
std::shared_ptr<Metric> host_metric(const py::object& adapter);
std::shared_ptr<Optimizer> host_optimizer(const py::object& adapter);
/// `origin` stands in errors about the options of a built-in base class.
std::shared_ptr<Hook> host_hook(const py::object& hook, const std::shared_ptr<RunnerRef>& runner,
                                const std::string& origin);

void bind_model(py::module_& module);
void bind_data(py::module_& module);
void bind_hook(py::module_& module);
void bind_host(py::module_& module);

}  // namespace hookline::python
