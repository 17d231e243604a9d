#pragma once

// The engine's values, maps and batches as Python's.

#include <hookline/core/batch.h>
#include <hookline/core/value.h>
#include <hookline/python/binding/calls.h>

namespace hookline::python {

/// What a Value cannot be, such as a set or an array, goes through hookline._values.
Value to_value(py::handle object);
py::object to_python(const Value& value);

/// The tensors in a Python batch of any structure become the fields, and the batch itself the payload.
Batch to_batch(const py::object& batch);
/// That structure around the fields as they are now, or for any other batch a dict of them.
py::object batch_to_python(const Batch& batch);
bool is_from_python(const Batch& batch);

}  // namespace hookline::python

namespace pybind11::detail {

template <>
struct type_caster<hookline::Value> {
  PYBIND11_TYPE_CASTER(hookline::Value, const_name("Any"));

  bool load(handle source, bool /*convert*/) {
    value = hookline::python::to_value(source);
    return true;
  }
  static handle cast(const hookline::Value& source, return_value_policy /*policy*/, handle /*parent*/) {
    return hookline::python::to_python(source).release();
  }
};

template <class T>
struct type_caster<hookline::OrderedMap<T>> {
  PYBIND11_TYPE_CASTER(hookline::OrderedMap<T>, const_name("dict"));

  bool load(handle source, bool /*convert*/) {
    if (!isinstance<dict>(source)) return false;
    for (const auto& [key, item] : reinterpret_borrow<dict>(source))
      value.set(key.template cast<std::string>(), item.template cast<T>());
    return true;
  }
  static handle cast(const hookline::OrderedMap<T>& source, return_value_policy /*policy*/, handle /*parent*/) {
    dict items;
    for (const auto& [key, item] : source) items[str(key)] = item;
    return items.release();
  }
};

}  // namespace pybind11::detail
