#include <hookline/optim/precision.h>

#include <ATen/autocast_mode.h>

#include <hookline/core/log.h>
#include <hookline/core/model.h>
#include <hookline/optim/half_emulation.h>

namespace hookline {

Precision Precision::from(const Config& config) {
  Precision precision;
  precision.level = config.with_default("opt_level", "O1").choice("opt_level", {"O1", "O0", "O2", "O3"});
  const std::string dtype = config.with_default("dtype", "float16").choice("dtype", {"float16", "bfloat16"});
  const std::string cpu_half = config.choice("cpu_half", {"auto", "emulate", "native"});
  const std::optional<bool> keep_batchnorm = config.get_optional<bool>("keep_batchnorm_fp32");
  const std::optional<bool> masters = config.get_optional<bool>("master_weights");

  if (precision.level == "O1") {
    constexpr const char* kRefusal = "O1 keeps every weight in fp32; remove this option, or set opt_level to O2 or O3";
    config.require(!keep_batchnorm, "keep_batchnorm_fp32", kRefusal);
    config.require(!masters, "master_weights", kRefusal);
  } else if (precision.level == "O0") {
    constexpr const char* kRefusal = "O0 is fp32 throughout; remove this option, or set opt_level to O2 or O3";
    config.require(keep_batchnorm.value_or(true), "keep_batchnorm_fp32", kRefusal);
    config.require(!masters.value_or(false), "master_weights", kRefusal);
    for (const char* key : {"dtype", "cpu_half"}) {
      if (config.has(key)) config.locate(key).warn("has no effect, as O0 is fp32 throughout");
    }
    return precision;
  } else {
    precision.half_weights = true;
    precision.keep_batchnorm_fp32 = keep_batchnorm.value_or(precision.level == "O2");
    precision.master_weights = masters.value_or(precision.level == "O2");
  }
  precision.dtype = dtype == "float16" ? at::kHalf : at::kBFloat16;
  if (cpu_half != "auto") precision.cpu_half = cpu_half == "emulate" ? CpuHalf::emulate : CpuHalf::native;
  return precision;
}

bool Precision::is_emulated_on(c10::Device device) const {
  if (!is_mixed() || !device.is_cpu()) return false;
  return cpu_half == CpuHalf::automatic ? !cpu_has_hardware_for(dtype) : cpu_half == CpuHalf::emulate;
}

std::string Precision::describe(c10::Device device) const {
  if (!is_mixed()) return "fp32";
  const char* half = dtype == at::kHalf ? "float16" : "bfloat16";
  std::string text = half_weights
                         ? concat(level, ": ", half, " weights, BatchNorm in ", keep_batchnorm_fp32 ? "fp32" : half,
                                  master_weights ? ", fp32" : ", no", " master weights")
                         : concat(level, ": fp32 weights, ", half, " autocast");
  if (is_emulated_on(device)) text += concat("; products are computed in fp32 and rounded to ", half);
  return text;
}

void Precision::cast_inputs(Batch& batch) const { cast_inputs(batch, Model()); }

void Precision::cast_inputs(Batch& batch, const Model& model) const {
  if (!half_weights) return;
  for (auto& [name, field] : batch) {
    if (field.is_floating_point() && model.is_input(name)) field = field.to(dtype);
  }
}

AutocastScope::AutocastScope(const Precision& precision, c10::DeviceType device)
    : device_(device), is_active_(precision.is_mixed()) {
  if (!is_active_) return;
  was_enabled_ = at::autocast::is_autocast_enabled(device);
  outer_dtype_ = at::autocast::get_autocast_dtype(device);
  at::autocast::set_autocast_enabled(device, true);
  at::autocast::set_autocast_dtype(device, precision.dtype);
  at::autocast::increment_nesting();
}

AutocastScope::~AutocastScope() {
  if (!is_active_) return;
  // The cache holds half copies of the weights, which the next update makes stale.
  if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
  at::autocast::set_autocast_enabled(device_, was_enabled_);
  at::autocast::set_autocast_dtype(device_, outer_dtype_);
}

}  // namespace hookline
