#include <hookline/models/kernels/aten_operators.h>

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <hookline/models/kernels/batch_norm.h>
#include <hookline/models/kernels/choice.h>
#include <hookline/models/kernels/convolution.h>
#include <hookline/models/kernels/linear.h>
#include <hookline/models/kernels/matmul.h>

namespace hookline {
namespace {

at::Tensor tensor_or_none(const c10::IValue& argument) {
  return argument.isNone() ? at::Tensor() : argument.toTensor();
}

bool keep_result(at::Tensor result, torch::jit::Stack& stack) {
  if (!result.defined()) return false;
  stack = {std::move(result)};
  return true;
}

bool boxed_conv2d(torch::jit::Stack& stack) {
  if (!suits_simd_kernels({&stack[0].toTensor()})) return false;  // Under a tracer the sizes may be symbols.
  ConvGeometry geometry{.groups = stack[6].toInt()};
  for (size_t index = 3; std::array<int64_t, 2>* pair : {&geometry.stride, &geometry.padding, &geometry.dilation}) {
    const std::vector<int64_t> given = stack[index++].toIntVector();
    if (given.empty() || given.size() > 2) return false;
    *pair = {given.front(), given.back()};
  }
  return keep_result(try_conv2d(stack[0].toTensor(), stack[1].toTensor(), tensor_or_none(stack[2]), geometry), stack);
}

bool boxed_batch_norm(torch::jit::Stack& stack) {
  return keep_result(try_batch_norm(stack[0].toTensor(), {tensor_or_none(stack[1]), tensor_or_none(stack[2]),
                                                          tensor_or_none(stack[3]), tensor_or_none(stack[4]),
                                                          stack[5].toBool(), stack[6].toDouble(), stack[7].toDouble()}),
                     stack);
}

bool boxed_linear(torch::jit::Stack& stack) {
  const at::Tensor& input = stack[0].toTensor();
  const at::Tensor& weight = stack[1].toTensor();
  const at::Tensor bias = tensor_or_none(stack[2]);
  return suits_simd_kernels({&input, &weight, &bias}) && weight.dim() == 2 && input.dim() >= 2 &&
         input.is_contiguous() && (!bias.defined() || bias.sizes() == weight.sizes().slice(0, 1)) &&
         is_own_product_faster(input.numel() / input.size(-1), weight.size(1), weight.size(0)) &&
         keep_result(linear(input, weight, bias), stack);
}

template <BoxedKernel kKernel>
void run_ours_or_libtorch(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t count = op.schema().arguments().size();
  torch::jit::Stack own(stack->end() - static_cast<ptrdiff_t>(count), stack->end());
  if (!kKernel(own)) return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  torch::jit::drop(*stack, count);
  stack->push_back(std::move(own.front()));
  // `batch_norm` takes only the first result of `_batch_norm_impl_index`.
  if (op.schema().returns().size() > 1) torch::jit::push(*stack, at::Tensor(), at::Tensor(), at::Tensor(), int64_t{0});
}

}  // namespace

BoxedKernel find_cpu_kernel(std::string_view name) {
  if (name == "aten::conv2d") return boxed_conv2d;
  if (name == "aten::batch_norm") return boxed_batch_norm;
  return name == "aten::linear" ? boxed_linear : nullptr;
}

void register_cpu_kernels(bool is_on) {
  static torch::Library* library = nullptr;  // Never destroyed at exit, when the dispatcher may be gone.
  delete std::exchange(library, nullptr);
  if (!is_on) return;
  library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::AutogradCPU, __FILE__, __LINE__);
  library->impl("conv2d", torch::CppFunction::makeFromBoxedFunction<run_ours_or_libtorch<boxed_conv2d>>());
  library->impl("linear", torch::CppFunction::makeFromBoxedFunction<run_ours_or_libtorch<boxed_linear>>());
  // One step below `batch_norm`, which SyncBN has taken.
  library->impl("_batch_norm_impl_index",
                torch::CppFunction::makeFromBoxedFunction<run_ours_or_libtorch<boxed_batch_norm>>());
}

}  // namespace hookline
