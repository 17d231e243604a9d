#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace hookline {

/// Whether a dispatch mode or `torch.jit.trace` is recording the operators that run. It would miss a kernel of ours.
inline bool is_tracing() {
  return c10::impl::dispatch_mode_enabled() || c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer);
}

}  // namespace hookline
