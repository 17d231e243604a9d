#include <hookline/runner/random_state.h>

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

namespace hookline {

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
