#include <hookline/python/binding/values.h>

#include <torch/csrc/autograd/python_variable.h>

namespace hookline::python {
namespace {

constexpr const char* kTypeKey = "__type__";

py::object checked(PyObject* made) {
  if (made == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

/// File names need not be UTF-8.
py::object text_to_python(const std::string& text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string to_text(py::handle text) {
  return checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")).cast<std::string>();
}

bool is_int64(py::handle number) {
  int overflow = 0;
  if (PyLong_Check(number.ptr())) PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  return PyLong_Check(number.ptr()) && !PyBool_Check(number.ptr()) && overflow == 0;
}

std::optional<Value> dict_to_value(const py::dict& members) {
  const bool has_integer_keys = !members.empty() && is_int64((*members.begin()).first);
  Dict converted;
  for (const auto& [key, member] : members) {
    if (has_integer_keys ? !is_int64(key) : !PyUnicode_Check(key.ptr())) return std::nullopt;
    converted.set(has_integer_keys ? std::to_string(key.cast<int64_t>()) : to_text(key), to_value(member));
  }
  return Value(std::move(converted), has_integer_keys ? Value::Form::integer_keys : Value::Form::plain);
}

py::object dict_to_python(const Value& value) {
  py::dict members;
  for (const auto& [key, member] : value.dict()) {
    const py::object name = text_to_python(key);
    members[value.form() == Value::Form::integer_keys ? py::int_(name) : name] = to_python(member);
  }
  return value.get(kTypeKey).is_null() ? members : py::module_::import("hookline._values").attr("decode")(members);
}

/// It is never destroyed, as the interpreter may have ended by then.
const py::object& batches_module() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> module;
  return module.call_once_and_store_result([] { return py::module_::import("hookline._batches"); }).get_stored();
}

struct PythonBatch final : Splittable {
  PythonBatch(Object object, TensorMap fields) : object(std::move(object)), fields(std::move(fields)) {}

  Batch slice(const Batch& batch, int64_t begin, int64_t end) const override {
    Batch part = with_python([&] {
      return to_batch(batches_module().attr("slice_batch")(batch_to_python(batch), count_samples(batch), begin, end));
    });
    part.num_samples = end - begin;
    return part;
  }

  Object object;
  /// As they are in `object`.
  TensorMap fields;
};

const PythonBatch* payload_of(const Batch& batch) {
  const auto* payload = std::any_cast<std::shared_ptr<Splittable>>(&batch.payload);
  return payload != nullptr ? dynamic_cast<const PythonBatch*>(payload->get()) : nullptr;
}

}  // namespace

Value to_value(py::handle object) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return nullptr;
  if (PyBool_Check(raw)) return raw == Py_True;
  if (is_int64(object)) return object.cast<int64_t>();
  if (PyFloat_Check(raw)) return object.cast<double>();
  if (PyUnicode_Check(raw)) return to_text(object);
  if (THPVariable_Check(raw)) return THPVariable_Unpack(raw);
  if (Py_EnterRecursiveCall(" in a value that may contain itself") != 0) throw py::error_already_set();
  const std::shared_ptr<void> leave(nullptr, [](void* /*nothing*/) { Py_LeaveRecursiveCall(); });
  if (PyList_Check(raw) || PyTuple_Check(raw)) {
    List items;
    for (const py::handle item : object) items.push_back(to_value(item));
    return {std::move(items), PyTuple_Check(raw) ? Value::Form::tuple : Value::Form::plain};
  }
  if (PyDict_CheckExact(raw) || PyODict_Check(raw)) {
    if (std::optional<Value> members = dict_to_value(py::reinterpret_borrow<py::dict>(object))) return *members;
  }
  return to_value(py::module_::import("hookline._values").attr("encode")(object));
}

py::object to_python(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::null:
      return py::none();
    case Value::Kind::boolean:
      return py::bool_(value.boolean());
    case Value::Kind::integer:
      return py::int_(value.integer());
    case Value::Kind::real:
      return py::float_(value.real());
    case Value::Kind::text:
      return text_to_python(value.text());
    case Value::Kind::tensor:
      return py::cast(value.tensor());
    case Value::Kind::dict:
      return dict_to_python(value);
    case Value::Kind::list:
      break;
  }
  py::list items;
  for (const Value& item : value.list()) items.append(to_python(item));
  return value.form() == Value::Form::tuple ? py::object(py::tuple(items)) : items;
}

Batch to_batch(const py::object& batch) {
  auto fields = batches_module().attr("fields_of")(batch).cast<TensorMap>();
  fields.payload = std::shared_ptr<Splittable>(std::make_shared<PythonBatch>(Object(batch), fields));
  return fields;
}

py::object batch_to_python(const Batch& batch) {
  const PythonBatch* own = payload_of(batch);
  if (own == nullptr) return py::cast(batch);
  const auto is_same = [](const Batch::Item& one, const Batch::Item& other) {
    return one.second.is_same(other.second);
  };
  if (std::ranges::equal(batch, own->fields, is_same)) return *own->object;
  return batches_module().attr("with_fields")(*own->object, batch);
}

bool is_from_python(const Batch& batch) { return payload_of(batch) != nullptr; }

}  // namespace hookline::python
