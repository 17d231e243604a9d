#include <hookline/optim/half_emulation.h>

#include <mutex>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/cpu/Utils.h>
#include <torch/library.h>

#include <hookline/core/text.h>

namespace hookline {
namespace {

// Every call passes this key, below autocast and autograd and just above the CPU's kernels. So autograd saves the
// half tensors, the backward formulas come through here as well, and no kernel of LibTorch's is replaced.
constexpr c10::DispatchKey kInterception = c10::DispatchKey::BackendSelect;

bool is_cpu_half(const c10::IValue& argument) {
  if (!argument.isTensor()) return false;
  const at::Tensor& tensor = argument.toTensor();
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         (tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16);
}

/// Rounds the first `kRounded` results.
template <size_t kRounded>
void compute_in_fp32(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const size_t first = stack->size() - op.schema().arguments().size();
  // Operands of mixed types go through untouched, so that LibTorch refuses them as it does on every other device.
  std::optional<c10::ScalarType> half;
  if (is_cpu_half((*stack)[first])) half = (*stack)[first].toTensor().scalar_type();
  if (half && (*stack)[first + 1].toTensor().scalar_type() != *half) half.reset();
  for (size_t i = first; half && i < stack->size(); ++i) {
    if (is_cpu_half((*stack)[i])) (*stack)[i] = (*stack)[i].toTensor().to(at::kFloat);
  }
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kInterception), stack);
  for (size_t i = first; half && i < std::min(stack->size(), first + kRounded); ++i) {
    if ((*stack)[i].isTensor() && (*stack)[i].toTensor().defined()) (*stack)[i] = (*stack)[i].toTensor().to(*half);
  }
}

}  // namespace

bool cpu_has_hardware_for(c10::ScalarType dtype) {
  const auto capabilities = at::cpu::get_cpu_capabilities();
  const auto has = [&](const std::string& name) {
    const auto found = capabilities.find(name);
    return found != capabilities.end() && found->second.isBool() && found->second.toBool();
  };
  const std::string format = dtype == at::kHalf ? "fp16" : "bf16";
  return has("avx512_" + format) || has("amx_" + format) || has(dtype == at::kHalf ? "fp16_arith" : "bf16");
}

std::shared_ptr<void> emulate_half_on_cpu() {
  static std::mutex mutex;
  static std::weak_ptr<torch::Library> registered;
  const std::scoped_lock lock(mutex);
  if (std::shared_ptr<torch::Library> library = registered.lock()) return library;
  auto library = std::make_shared<torch::Library>(torch::Library::IMPL, "aten", kInterception, __FILE__, __LINE__);
  for (const char* name :
       {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "convolution", "convolution_backward",
        "mkldnn_rnn_layer", "_scaled_dot_product_flash_attention_for_cpu_backward"}) {
    library->impl(name, torch::CppFunction::makeFromBoxedFunction<compute_in_fp32<3>>());
  }
  // Its second result, the log-sum-exp, is fp32 in every precision.
  library->impl("_scaled_dot_product_flash_attention_for_cpu",
                torch::CppFunction::makeFromBoxedFunction<compute_in_fp32<1>>());
  library->impl("mkldnn_rnn_layer_backward", torch::CppFunction::makeFromBoxedFunction<compute_in_fp32<7>>());
  registered = library;
  return library;
}

}  // namespace hookline
