#pragma once

#include <cstdint>

#include <hookline/core/released_names.h>

namespace hookline::kernels {

enum class Method : uint8_t { sgd, momentum, nesterov, adam, amsgrad };

/// One parameter's next update, reduced to plain numbers. `element_math.h` has the formulas.
struct Rule {
  Method method = Method::sgd;
  /// -1 to maximise.
  float sign = 1;
  /// Weight decay that is added to the gradient.
  float coupled_decay = 0;
  float step_size = 0;
  /// How much of each moment is kept, and how much of the gradient or its square enters it.
  float beta1 = 0;
  HOOKLINE_RENAMED_FLOAT(one_minus_beta1, 0, gain1);
  float beta2 = 0;
  HOOKLINE_RENAMED_FLOAT(one_minus_beta2, 0, gain2);
  float root_correction = 1;
  float eps = 0;
  /// The factor on the weight, as AdamW's 1 - lr * weight_decay.
  HOOKLINE_RENAMED_FLOAT(decoupled_decay, 1, shrink);
  float* first = nullptr;
  float* second = nullptr;
  float* largest_second = nullptr;
};

}  // namespace hookline::kernels
