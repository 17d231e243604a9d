#pragma once

#include <string_view>

#include <ATen/core/stack.h>

#include <hookline/core/api.h>

// Our kernels for models that call ATen's operators themselves.
namespace hookline {

/// Replaces an operator's arguments, which are the whole stack, by its result. Returns false and leaves them, where
/// LibTorch's kernel should run.
using BoxedKernel = bool (*)(torch::jit::Stack&);

/// For an exported graph, by a name such as "aten::conv2d". Null if we have none.
BoxedKernel find_cpu_kernel(std::string_view name);

/// While this is on, those operators go to our kernels in every model of the process, such as a hosted one.
HOOKLINE_API void register_cpu_kernels(bool is_on);

}  // namespace hookline
