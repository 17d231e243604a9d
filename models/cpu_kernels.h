#pragma once

#include <hookline/core/api.h>

namespace hookline {

/// Like `torch.backends.mkldnn.enabled`, this holds for the whole process. When off, LibTorch does all the arithmetic
/// of a model. A Recipe sets it from its `cpu_kernels`. docs/speed.md has the kernels.
HOOKLINE_API void set_cpu_kernels_enabled(bool is_on);
HOOKLINE_API bool cpu_kernels_enabled();

}  // namespace hookline
