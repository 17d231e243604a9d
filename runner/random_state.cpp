#include <hookline/runner/random_state.h>

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

namespace hookline {

void RandomState::seed(uint64_t seed) const {
  at::manual_seed(seed);
  if (others) others->seed(seed);
}

Dict RandomState::save() const {
  Dict saved;
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    saved.set(c10::DeviceTypeName(each.type(), true), at::globalContext().defaultGenerator(each).get_state());
  }
  if (others) saved.set("others", others->get_state());
  return saved;
}

void RandomState::restore(const Value& saved) const {
  if (others && !saved.get("others").is_null()) others->set_state(saved.at("others"));
  for (const c10::Device each : {c10::Device(at::kCPU), device}) {
    const Value& state = saved.get(c10::DeviceTypeName(each.type(), true));
    if (!state.is_null()) at::Generator(at::globalContext().defaultGenerator(each)).set_state(state.tensor());
  }
}

}  // namespace hookline
