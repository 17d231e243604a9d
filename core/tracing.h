#pragma once

#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace hookline {

/// Whether Python is recording the operators that run, for an export. It would miss a kernel of ours.
inline bool is_tracing() { return c10::impl::dispatch_mode_enabled(); }

}  // namespace hookline
