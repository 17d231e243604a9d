#include <hookline/runner/process_setup.h>

#include <malloc.h>

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

namespace hookline {

void keep_freed_memory() {
  // By default glibc unmaps each large block when it is freed, and the next step faults every page in again.
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

Dict save_random_state(c10::Device device) {
  Dict saved;
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    saved.set(c10::DeviceTypeName(each.type(), true), at::globalContext().defaultGenerator(each).get_state());
  }
  return saved;
}

void restore_random_state(const Value& saved, c10::Device device) {
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    const Value& state = saved.get(c10::DeviceTypeName(each.type(), true));
    if (!state.is_null()) at::Generator(at::globalContext().defaultGenerator(each)).set_state(state.tensor());
  }
}

}  // namespace hookline
