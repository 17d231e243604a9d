// The CUDA dispatch key's operators: each runs its CPU kernel on the device's memory, after CUDA's checks.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include <hookline/core/scope_exit.h>
#include <hookline/tests/simulated_cuda/simulated_cuda.h>

namespace hookline::simulated {
namespace {

using torch::jit::Stack;

c10::IValue change_tensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList changed(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) changed.push_back(change_tensors(item, change));
  return changed;
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

/// One call of an operator, whose arguments are the last on the stack.
class Call {
 public:
  Call(const c10::OperatorHandle& handle, Stack& stack)
      : handle_(handle),
        schema_(handle.schema()),
        name_(schema_.name()),
        stack_(stack),
        first_(stack.size() - schema_.arguments().size()),
        given_(stack.begin() + first_, stack.end()) {}

  void run() {
    for (size_t i = 0; i < given_.size(); ++i) move_to_host(i);
    count_operators(launches());
    // The host needs a value, or the size of the result.
    const bool is_indexing = name_ == "aten::index";
    if (handle_.hasTag(at::Tag::data_dependent_output) ||
        (handle_.hasTag(at::Tag::dynamic_output_shape) && !is_indexing))
      wait_for_device(name_);
    adapt_arguments();
    run_cpu_kernel();
    const c10::OptionalDeviceGuard on_device(device_);
    for (const auto& [tensor, alias] : written_) follow_resize(tensor, alias);
    for (size_t i = 0; i < schema_.returns().size(); ++i) stack_[first_ + i] = result(i);
  }

 private:
  void move_to_host(size_t index) {
    const c10::Argument& argument = schema_.arguments()[index];
    if (given_[index].isDevice()) {
      device_ = given_[index].toDevice();
      stack_[first_ + index] = c10::Device(at::kCPU);
      return;
    }
    stack_[first_ + index] = change_tensors(given_[index], [&](const at::Tensor& tensor) {
      const bool is_index = argument.name() == "indices" && given_[index].isList();
      if (is_index && (tensor.is_cpu() || tensor.scalar_type() == at::kBool))
        wait_for_device("the indices of " + name_);
      if (tensor.is_cpu() && (is_index || (tensor.dim() == 0 && !is_written(argument) && takes_cpu_scalars())))
        return tensor;
      TORCH_CHECK(tensor.is_cuda() && tensor.device() == device_.value_or(tensor.device()),
                  "Expected all tensors to be on the same device, but ", name_, " got ", argument.name(), " on ",
                  tensor.device());
      device_ = tensor.device();
      return is_written(argument) ? written_.emplace_back(tensor, host_alias(tensor)).second : host_alias(tensor);
    });
  }

  bool takes_cpu_scalars() const { return name_ != "aten::cat"; }

  /// A _foreach_ operator is one launch only if its lists are alike.
  int64_t launches() const {
    if (name_ == "aten::resize_") return 0;
    if (!name_.starts_with("aten::_foreach_")) return 1;
    const std::vector<at::Tensor> first = given_.front().toTensorVector();
    for (const c10::IValue& argument : given_) {
      const std::vector<at::Tensor> list = argument.isTensorList() ? argument.toTensorVector() : first;
      for (size_t i = 0; i < list.size(); ++i) {
        if (list[i].dtype() != first[0].dtype() || list[i].sizes() != first[i].sizes() ||
            !list[i].is_non_overlapping_and_dense())
          return std::ssize(first);
      }
    }
    return 1;
  }

  /// Where CUDA's kernel takes more than the CPU's.
  void adapt_arguments() {
    const auto argument = [&](const char* name) -> c10::IValue* {
      const std::optional<int> index = schema_.argumentIndexWithName(name);
      return index ? &stack_[first_ + *index] : nullptr;
    };
    if (c10::IValue* upcasts = argument("half_to_float"); upcasts != nullptr && std::exchange(*upcasts, false).toBool())
      stack_[first_] = stack_[first_].toTensor().to(at::kFloat);
    if (name_.ends_with("softmax_backward_data")) *argument("input_dtype") = stack_[first_].toTensor().scalar_type();
    if (name_ == "aten::embedding_backward") *argument("sparse") = false;  // The device has no sparse tensors.
  }

  void run_cpu_kernel() {
    const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                            c10::autocast_dispatch_keyset);
    // Not every random operator takes a generator.
    const auto swap_generators = [&] {
      if (!handle_.hasTag(at::Tag::nondeterministic_seeded)) return;
      at::Generator host = at::detail::getDefaultCPUGenerator();
      const at::Tensor state = host.get_state();
      host.set_state(device_generator().get_state());
      device_generator().set_state(state);
    };
    swap_generators();
    const ScopeExit swap_back(swap_generators);
    handle_.callBoxed(stack_);
  }

  static void follow_resize(const at::Tensor& tensor, const at::Tensor& alias) {
    if (alias.storage().nbytes() > tensor.storage().nbytes()) {
      const at::Tensor larger = device_copy(alias);
      tensor.storage().set_data_ptr_noswap(std::move(larger.storage().mutable_data_ptr()));
      tensor.storage().set_nbytes(alias.storage().nbytes());
    }
    if (tensor.sizes() != alias.sizes() || tensor.strides() != alias.strides())
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(alias.sizes(), alias.strides());
  }

  c10::IValue result(size_t index) const {
    const c10::AliasInfo* alias = schema_.returns()[index].alias_info();
    if (alias == nullptr) return change_tensors(stack_[first_ + index], device_copy);
    TORCH_CHECK(alias->isWrite(), "the simulated GPU lacks the view ", name_);
    const auto same = std::ranges::find_if(schema_.arguments(), [&](const c10::Argument& argument) {
      return argument.alias_info() != nullptr && *argument.alias_info() == *alias;
    });
    return given_.at(same - schema_.arguments().begin());
  }

  const c10::OperatorHandle& handle_;
  const c10::FunctionSchema& schema_;
  const std::string& name_;
  Stack& stack_;
  size_t first_;
  Stack given_;
  std::optional<c10::Device> device_;
  std::vector<std::pair<at::Tensor, at::Tensor>> written_;
};

void run_on_host(const c10::OperatorHandle& handle, Stack* stack) { Call(handle, *stack).run(); }

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  if (to.numel() == 0) return to;
  count_operators();
  const at::AutoDispatchBelowADInplaceOrView unseen;
  if (to.is_cuda() != from.is_cuda()) {
    count_copy(/*is_upload=*/to.is_cuda());
    const at::Tensor& host = to.is_cuda() ? from : to;
    if (!non_blocking || !is_pinned(host.storage().data())) {
      wait_for_device(to.is_cuda() ? "a copy to the device" : "a copy to the host");
    } else if (to.is_cpu()) {
      to.fill_(to.is_floating_point() ? NAN : 127.0);
      // In plain memory, so that a test of allocations does not see the simulator's.
      const at::Tensor values = host_alias(from).to(to.scalar_type()).expand_as(to).contiguous();
      deliver_later([target = to.tensor_data(), bytes = std::string(static_cast<const char*>(values.const_data_ptr()),
                                                                    values.nbytes())]() mutable {
        target.copy_(at::from_blob(bytes.data(), target.sizes(), target.scalar_type()));
      });
      return to;
    }
  }
  host_alias(to).copy_(host_alias(from));
  return to;
}

at::Tensor empty(c10::IntArrayRef sizes, std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                 std::optional<at::Device> device, std::optional<bool> /*is_pinned*/,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard on_device(device);
  return at::detail::empty_generic(sizes, device_allocator(), c10::DispatchKeySet(c10::DispatchKey::CUDA),
                                   c10::dtype_or_default(type), format);
}

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides, std::optional<at::ScalarType> type,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                         std::optional<bool> /*is_pinned*/) {
  const c10::OptionalDeviceGuard on_device(device);
  return at::detail::empty_strided_generic(sizes, strides, device_allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::CUDA), c10::dtype_or_default(type));
}

/// Those with a CPU kernel, and those that are composed of others on a CPU and are one kernel on a GPU.
bool has_own_kernel(const c10::OperatorHandle& handle) {
  const std::string& name = handle.operator_name().name;
  return handle.hasKernelForDispatchKey(c10::DispatchKey::CPU) || name == "aten::embedding_backward" ||
         (name.starts_with("aten::_foreach_") &&
          handle.operator_name().overload_name.find("out") == std::string::npos) ||
         ((name == "aten::convolution" || name == "aten::convolution_backward") &&
          handle.operator_name().overload_name.empty());
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("copy_", copy);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("unfold", at::native::unfold);
  library.impl("view", at::native::view);
  library.impl("record_stream", [](at::Tensor& /*tensor*/, c10::Stream /*stream*/) {});
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> handle = dispatcher.findSchema(name);
    if (handle && name.name.starts_with("aten::") && !handle->hasKernelForDispatchKey(c10::DispatchKey::CUDA) &&
        has_own_kernel(*handle))
      library.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run_on_host>());
  }
}

}  // namespace hookline::simulated
