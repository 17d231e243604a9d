#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include <hookline/core/value.h>

namespace hookline {

/// Carries a hook's fields to a checkpoint or back, so that one function serves both directions:
/// `state("best", best_)("stale", stale_);`
///
/// A field is a boolean, an enum, a number, a string, a tensor, a Value, or a vector, deque, optional or map with text
/// keys of those. A field that the checkpoint lacks keeps its value. On a resume, a tensor comes back on its device,
/// and shares its memory with what it did.
class State {
 public:
  /// Returns what a field is to hold, given what was saved and a way to see what it holds now.
  using Restorer = std::function<Value(const Value& saved, const std::function<Value()>& current)>;

  /// For saving.
  State() = default;
  /// For loading.
  explicit State(Dict saved, Restorer restore = nullptr)
      : fields_(std::move(saved)), restore_(std::move(restore)), is_loading_(true) {}

  bool is_loading() const { return is_loading_; }
  const Dict& fields() const { return fields_; }

  template <class T>
  State& operator()(std::string_view name, T& field) {
    if (!is_loading_) {
      fields_.set(name, pack(field));
    } else if (const Value* saved = fields_.find(name)) {
      try {
        field = unpack<T>(restore_ ? restore_(*saved, [&] { return pack(field); }) : *saved);
      } catch (const Error&) {
        rethrow_with_context("field " + in_quotes(name));
      }
    }
    return *this;
  }

 private:
  template <class T>
  static constexpr bool kIsOptional = requires(T field) { field.value_or(*field); };
  template <class T>
  static constexpr bool kIsMap = requires(T field) {
    field[std::string()];
    field.begin()->second;
  };
  template <class T>
  static constexpr bool kIsSequence = requires(T field) { field.pop_back(); } && !std::same_as<T, std::string>;

  template <class T>
  static Value pack(const T& field) {
    if constexpr (kIsOptional<T>) {
      return field ? pack(*field) : Value();
    } else if constexpr (kIsMap<T>) {
      Dict members;
      for (const auto& [key, member] : field) members.set(key, pack(member));
      return members;
    } else if constexpr (kIsSequence<T>) {
      List items;
      for (const typename T::value_type& item : field) items.push_back(pack(item));
      return items;
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<int64_t>(field);
    } else {
      return Value(field);
    }
  }

  template <class T>
  static T unpack(const Value& saved) {
    T field{};
    if constexpr (kIsOptional<T>) {
      if (!saved.is_null()) field = unpack<typename T::value_type>(saved);
    } else if constexpr (kIsMap<T>) {
      for (const auto& [key, member] : saved.dict()) field[key] = unpack<std::decay_t<decltype(field[key])>>(member);
    } else if constexpr (kIsSequence<T>) {
      for (const Value& item : saved.list()) field.push_back(unpack<typename T::value_type>(item));
    } else if constexpr (std::is_enum_v<T> || std::same_as<T, uint64_t>) {
      field = static_cast<T>(saved.integer());  // The upper half of uint64_t is saved as negative numbers.
    } else if (!std::same_as<T, at::Tensor> || !saved.is_null()) {
      field = value_cast<T>(saved);
    }
    return field;
  }

  Dict fields_;
  Restorer restore_;
  bool is_loading_ = false;
};

}  // namespace hookline
