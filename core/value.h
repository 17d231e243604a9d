#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <hookline/core/api.h>
#include <hookline/core/ordered_map.h>

namespace hookline {

class Value;
using List = std::vector<Value>;
using Dict = OrderedMap<Value>;

/// What JSON and checkpoints hold: null, a boolean, a number, text, a list, a dict or a tensor.
/// It is immutable, so copies are cheap.
class HOOKLINE_API Value {
 public:
  enum class Kind : uint8_t { null, boolean, integer, real, text, list, dict, tensor };

  /// How Python sees a container, where that is not a plain list or a dict with text keys.
  enum class Form : uint8_t { plain, tuple, integer_keys };

  Value() = default;
  Value(std::nullptr_t) {}
  template <std::same_as<bool> T>
  Value(T flag) : data_(flag) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T number) : data_(static_cast<int64_t>(number)) {}
  Value(double number) : data_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(List items, Form form = Form::plain);
  Value(Dict members, Form form = Form::plain);
  Value(const at::Tensor& tensor);

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  Form form() const { return form_; }
  bool is(Kind wanted) const { return kind() == wanted; }
  bool is_null() const { return is(Kind::null); }
  bool is_number() const { return is(Kind::integer) || is(Kind::real); }

  // Each of these throws an Error that says what was expected and what came.
  bool boolean() const;
  int64_t integer() const;  ///< Takes 3.0 too.
  double real() const;      ///< Takes an integer too.
  const std::string& text() const;
  const List& list() const;
  const Dict& dict() const;
  const at::Tensor& tensor() const;

  const Value& at(std::string_view key) const { return dict().at(key); }

  /// The member, or null if there is none or this is no dict.
  const Value& get(std::string_view key) const;

  /// A few words for an error message: `the text "abc"`, `a list`.
  std::string describe() const;

  /// Numbers are equal by value, dicts in any order, tensors if they are the same object.
  bool operator==(const Value& other) const;

 private:
  template <class T>
  using Shared = std::shared_ptr<const T>;

  void expect(Kind wanted, const char* description) const;

  std::variant<std::monostate, bool, int64_t, double, Shared<std::string>, Shared<List>, Shared<Dict>,
               Shared<at::Tensor>>
      data_;
  Form form_ = Form::plain;
};

/// The value as a C++ boolean, number, string or tensor. Throws an Error if it is none, or does not fit.
template <class T>
T value_cast(const Value& value) {
  if constexpr (std::same_as<T, bool>) {
    return value.boolean();
  } else if constexpr (std::integral<T>) {
    if (!std::in_range<T>(value.integer())) throw Error(concat(value.integer(), " is out of range"));
    return static_cast<T>(value.integer());
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(value.real());
  } else if constexpr (std::same_as<T, at::Tensor>) {
    return [](const auto& holder) -> T { return holder.tensor(); }(value);  // Generic, as Tensor may be incomplete.
  } else if constexpr (std::same_as<T, Value>) {
    return value;
  } else {
    return T(value.text());
  }
}

}  // namespace hookline
