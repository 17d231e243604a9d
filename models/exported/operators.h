#pragma once

#include <functional>
#include <optional>

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

namespace hookline {

/// What a node of an exported graph calls. It replaces the arguments on a stack by its results.
struct Operator {
  /// Throws an Error for one that is unknown, or that a file may not call. Returns none for a mere assertion of the
  /// types and sizes at the time of export.
  static std::optional<Operator> find(const std::string& target);

  std::function<void(torch::jit::Stack&)> call;
  /// Null for arithmetic on sizes, which takes its arguments in order.
  const c10::FunctionSchema* schema = nullptr;
};

}  // namespace hookline
