#pragma once

#include <cstdint>
#include <string>

#include <ATen/ops/view_as_real.h>
#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <hookline/core/batch.h>
#include <hookline/core/config.h>

namespace hookline {

class Model;

/// Whether a CPU computes half-precision products natively, or in fp32 between two roundings.
enum class CpuHalf : uint8_t { automatic, emulate, native };

/// The number formats of a run. The default is plain fp32.
struct HOOKLINE_API Precision {
  /// Reads `opt_level`, `dtype`, `keep_batchnorm_fp32`, `master_weights` and `cpu_half`.
  static Precision from(const Config& config);

  bool is_mixed() const { return dtype != at::kFloat; }
  bool is_emulated_on(c10::Device device) const;
  std::string describe(c10::Device device) const;

  /// With half weights, casts the floating-point fields that are the model's inputs.
  void cast_inputs(Batch& batch, const Model& model) const;
  /// Those that are a model's by default.
  void cast_inputs(Batch& batch) const;

  /// "O0" to "O3".
  std::string level = "O0";
  c10::ScalarType dtype = at::kFloat;
  bool half_weights = false;
  bool keep_batchnorm_fp32 = true;
  bool master_weights = false;
  CpuHalf cpu_half = CpuHalf::automatic;
};

/// Turns autocast on for a forward pass if the precision is mixed. With half weights its only work is to lift losses
/// and other fragile operators to fp32.
class HOOKLINE_API AutocastScope {
 public:
  AutocastScope(const Precision& precision, c10::DeviceType device);
  AutocastScope(const AutocastScope&) = delete;
  AutocastScope& operator=(const AutocastScope&) = delete;
  ~AutocastScope();

 private:
  c10::DeviceType device_;
  bool is_active_;
  bool was_enabled_ = false;
  c10::ScalarType outer_dtype_ = at::kFloat;
};

/// A complex tensor as pairs of real numbers, which is how PyTorch's optimizers treat it.
inline at::Tensor as_real(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

/// An fp32 copy of a half-precision tensor. Any other tensor is returned as it is.
inline at::Tensor upcast(const at::Tensor& tensor) {
  return c10::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

HOOKLINE_RELEASED_NAMES_OF_PRECISION

}  // namespace hookline
