#pragma once

#include <hookline/python/binding/calls.h>
#include <hookline/runner/runner.h>

namespace hookline::python {

/// The global generators of `random` and of NumPy.
std::shared_ptr<Generators> make_generators();

void bind_generators(py::module_& module);

}  // namespace hookline::python
