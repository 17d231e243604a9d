#include <hookline/models/exported/operators.h>

#include <algorithm>
#include <cmath>

#include <ATen/core/dispatch/Dispatcher.h>

#include <hookline/core/device_copies.h>
#include <hookline/core/ordered_map.h>
#include <hookline/models/kernels/aten_operators.h>

namespace hookline {
namespace {

using torch::jit::Stack;
using Call = std::function<void(Stack&)>;

/// Sizes are far below 2^53, so doubles hold them exactly.
struct Arithmetic {
  enum class Result : uint8_t { as_arguments, integer, real, boolean };

  double (*compute)(double, double);
  Result result = Result::as_arguments;
};

std::optional<Operator> find_arithmetic(const std::string& name) {
  using enum Arithmetic::Result;
  const OrderedMap<Arithmetic> known{{"add", {[](double a, double b) { return a + b; }}},
                                     {"sub", {[](double a, double b) { return a - b; }}},
                                     {"mul", {[](double a, double b) { return a * b; }}},
                                     {"neg", {[](double a, double) { return -a; }}},
                                     {"pow", {[](double a, double b) { return std::pow(a, b); }}},
                                     {"floordiv", {[](double a, double b) { return std::floor(a / b); }}},
                                     {"mod", {[](double a, double b) { return a - b * std::floor(a / b); }}},
                                     {"truediv", {[](double a, double b) { return a / b; }, real}},
                                     {"sym_max", {[](double a, double b) { return std::max(a, b); }}},
                                     {"sym_min", {[](double a, double b) { return std::min(a, b); }}},
                                     {"sym_float", {[](double a, double) { return a; }, real}},
                                     {"_sym_sqrt", {[](double a, double) { return std::sqrt(a); }, real}},
                                     {"sym_int", {[](double a, double) { return a; }, integer}},
                                     {"trunc", {[](double a, double) { return a; }, integer}},
                                     {"eq", {[](double a, double b) -> double { return a == b; }, boolean}},
                                     {"ne", {[](double a, double b) -> double { return a != b; }, boolean}},
                                     {"lt", {[](double a, double b) -> double { return a < b; }, boolean}},
                                     {"le", {[](double a, double b) -> double { return a <= b; }, boolean}},
                                     {"gt", {[](double a, double b) -> double { return a > b; }, boolean}},
                                     {"ge", {[](double a, double b) -> double { return a >= b; }, boolean}},
                                     {"and_", {[](double a, double b) -> double { return a != 0 && b != 0; }, boolean}},
                                     {"or_", {[](double a, double b) -> double { return a != 0 || b != 0; }, boolean}},
                                     {"sym_not", {[](double a, double) -> double { return a == 0; }, boolean}}};
  if (!known.contains(name)) return std::nullopt;
  return Operator{[rule = known.at(name)](Stack& stack) {
    const double value = rule.compute(stack.at(0).toScalar().toDouble(), stack.back().toScalar().toDouble());
    const bool is_real =
        rule.result == real || (rule.result == as_arguments && (stack[0].isDouble() || stack.back().isDouble()));
    stack = {is_real                  ? c10::IValue(value)
             : rule.result == boolean ? c10::IValue(value != 0)
                                      : c10::IValue(c10::Scalar(value).toLong())};
  }};
}

bool is_tensor_operator(const c10::FunctionSchema& schema) {
  const auto has_tensors = [](const c10::Argument& argument) { return contains(argument.type()->str(), "Tensor"); };
  return std::ranges::any_of(schema.arguments(), has_tensors) || std::ranges::any_of(schema.returns(), has_tensors);
}

bool is_half_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && c10::isReducedFloatingType(value.toTensor().scalar_type());
}

/// A graph that was traced in fp32 has that type written into it. These are the places where Python code would have
/// followed the type of its tensors instead.
Call adapt_to_half(const c10::FunctionSchema& schema, Call call) {
  const std::string& name = schema.name();
  const std::optional<int> weight = schema.argumentIndexWithName("weight");
  if (weight && (name.ends_with("_norm") || name == "aten::prelu")) {
    return [call = std::move(call), index = *weight](Stack& stack) {
      if (is_half_tensor(stack[index])) stack[0] = stack[0].toTensor().to(stack[index].toTensor().scalar_type());
      call(stack);
    };
  }
  if (!name.starts_with("aten::masked_fill")) return call;
  return [call = std::move(call)](Stack& stack) {
    if (is_half_tensor(stack[0])) {
      const double fill = stack[2].isTensor() ? stack[2].toTensor().item<double>() : stack[2].toScalar().toDouble();
      const double largest = stack[0].toTensor().scalar_type() == at::kHalf ? 65504 : 3.38e38;
      if (std::isfinite(fill) && std::abs(fill) > largest) {
        const double clamped = std::copysign(largest, fill);
        stack[2] = stack[2].isTensor() ? c10::IValue(at::full_like(stack[2].toTensor(), clamped)) : clamped;
      }
    }
    call(stack);
  };
}

/// On a GPU, a class out of range would be a device-side assert, after which nothing can be saved.
Call check_classes_on_host(const c10::FunctionSchema& schema, Call call) {
  const std::optional<int> ignored = schema.argumentIndexWithName("ignore_index");
  if (!ignored || schema.arguments().at(1).name() != "target") return call;
  return [call = std::move(call), index = *ignored](Stack& stack) {
    const at::Tensor& scores = stack[0].toTensor();
    if (const at::Tensor& target = stack[1].toTensor(); !target.is_cpu() && !target.is_floating_point()) {
      const int64_t classes = scores.size(scores.dim() > 1 ? 1 : 0);
      const at::Tensor labels = on_host(target);
      const at::Tensor bad =
          labels.masked_select((labels.lt(0) | labels.ge(classes)) & labels.ne(stack[index].toInt()));
      if (bad.numel() > 0) {
        throw Error(concat("a label is ", bad[0].item<int64_t>(), " and the model has ", classes,
                           " classes; number the labels from 0, or export a model with more"));
      }
    }
    call(stack);
  };
}

}  // namespace

std::optional<Operator> Operator::find(const std::string& target) {
  const std::vector<std::string> parts = split(target, '.');
  const bool is_aten = target.starts_with("torch.ops.aten.") && parts.size() == 5;
  if (std::optional<Operator> found =
          target.starts_with("torch.ops.") || parts.empty() ? std::nullopt : find_arithmetic(parts.back()))
    return found;
  if (is_aten && (parts[3] == "_assert_tensor_metadata" || parts[3].starts_with("sym_constrain_range")))
    return std::nullopt;

  // Tracing leaves out a `contiguous()` that had nothing to do. On another device or layout it may have, so a view that
  // is impossible becomes a copy.
  const std::string name = !is_aten ? "" : target == "torch.ops.aten.view.default" ? "reshape" : parts[3];
  const std::optional<c10::OperatorHandle> handle =
      is_aten ? c10::Dispatcher::singleton().findSchema({"aten::" + name, parts[4] == "default" ? "" : parts[4]})
              : std::nullopt;
  if (!handle) {
    throw Error(
        concat("unknown operator ", in_quotes(target),
               "; only ATen's own can run here, so replace it in the model, or export with this LibTorch's version"));
  }
  // `set_` and `_reshape_alias` could point a tensor at any memory.
  const bool is_forbidden =
      contains(name, "file") || name == "set_" || name == "set" || name.starts_with("_reshape_alias");
  if (is_forbidden || !(is_tensor_operator(handle->schema()) || name == "_assert_scalar"))
    throw Error(
        concat("the operator ", in_quotes(target), " does more than compute with tensors, so a file may not call it"));
  const Call call = check_classes_on_host(
      handle->schema(),
      [op = *handle, ours = parts[4] == "default" ? find_cpu_kernel(handle->schema().name()) : nullptr](Stack& stack) {
        if (ours == nullptr || !ours(stack)) op.callBoxed(stack);
      });
  return Operator{adapt_to_half(handle->schema(), call), &handle->schema()};
}

}  // namespace hookline
