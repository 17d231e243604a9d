#include <hookline/core/value.h>

#include <algorithm>
#include <cmath>

#include <ATen/core/Tensor.h>

#include <hookline/core/json.h>

namespace hookline {

Value::Value(std::string text) : data_(std::make_shared<const std::string>(std::move(text))) {}
Value::Value(List items, Form form) : data_(std::make_shared<const List>(std::move(items))), form_(form) {}
Value::Value(Dict members, Form form) : data_(std::make_shared<const Dict>(std::move(members))), form_(form) {}
Value::Value(const at::Tensor& tensor) {
  if (tensor.defined()) data_ = std::make_shared<const at::Tensor>(tensor);
}

void Value::expect(Kind wanted, const char* description) const {
  if (!is(wanted)) throw Error(concat("expected ", description, ", got ", describe()));
}

bool Value::boolean() const {
  expect(Kind::boolean, "true or false");
  return std::get<bool>(data_);
}

int64_t Value::integer() const {
  const double* number = std::get_if<double>(&data_);
  if (number != nullptr && std::trunc(*number) == *number && std::abs(*number) < 0x1p63) {
    return static_cast<int64_t>(*number);
  }
  expect(Kind::integer, "an integer");
  return std::get<int64_t>(data_);
}

double Value::real() const {
  if (is(Kind::integer)) return static_cast<double>(std::get<int64_t>(data_));
  expect(Kind::real, "a number");
  return std::get<double>(data_);
}

const std::string& Value::text() const {
  expect(Kind::text, "text");
  return *std::get<Shared<std::string>>(data_);
}

const List& Value::list() const {
  expect(Kind::list, "a list");
  return *std::get<Shared<List>>(data_);
}

const Dict& Value::dict() const {
  expect(Kind::dict, "a dict");
  return *std::get<Shared<Dict>>(data_);
}

const at::Tensor& Value::tensor() const {
  expect(Kind::tensor, "a tensor");
  return *std::get<Shared<at::Tensor>>(data_);
}

const Value& Value::get(std::string_view key) const {
  static const Value null;
  const Value* member = is(Kind::dict) ? dict().find(key) : nullptr;
  return member != nullptr ? *member : null;
}

std::string Value::describe() const {
  switch (kind()) {
    case Kind::text:
      return "the text " + in_quotes(text());
    case Kind::list:
      return concat("a list of ", list().size());
    case Kind::dict:
      return "a dict";
    case Kind::tensor:
      return concat("a tensor of shape ", tensor().sizes());
    default:
      return to_json(*this);
  }
}

bool Value::operator==(const Value& other) const {
  if (kind() != other.kind()) return is_number() && other.is_number() && real() == other.real();
  switch (kind()) {
    case Kind::text:
      return text() == other.text();
    case Kind::list:
      return list() == other.list();
    case Kind::dict:
      return dict().size() == other.dict().size() && std::ranges::all_of(dict(), [&](const Dict::Item& item) {
               return other.dict().contains(item.first) && other.at(item.first) == item.second;
             });
    case Kind::tensor:
      return tensor().is_same(other.tensor());
    default:
      return data_ == other.data_;
  }
}

}  // namespace hookline
