#pragma once

#include <cfloat>
#include <cmath>

#include <hookline/optim/kernels/job.h>

// Always inlined, so that the linker never hands a copy compiled for one instruction set to another.
#ifdef __CUDACC__
#define HOOKLINE_ELEMENTWISE __host__ __device__ __forceinline__
#else
#define HOOKLINE_ELEMENTWISE [[gnu::always_inline]] inline
#endif

namespace hookline::kernels {

/// The square of any finite float is a finite double, so one sum of these is both the norm and the finite check.
HOOKLINE_ELEMENTWISE double scaled_square(float grad, float factor) {
  const double scaled = grad * factor;
  return scaled * scaled;
}

/// PyTorch's clip_grad_norm_, with its guard against a norm of zero.
HOOKLINE_ELEMENTWISE float clip_factor(double norm, double max_norm) {
  const double factor = max_norm / (norm + 1e-6);
  return factor < 1 ? static_cast<float>(factor) : 1.0F;
}

HOOKLINE_ELEMENTWISE GradNorm norm_of(double sum_of_squares, double max_norm) {
  const double norm = sqrt(sum_of_squares);
  return {norm, clip_factor(norm, max_norm), !(sum_of_squares <= DBL_MAX)};
}

/// The index of the job that a chunk belongs to: the last that starts at or before it.
HOOKLINE_ELEMENTWISE int64_t job_of_chunk(const Job* jobs, int64_t count, int64_t chunk) {
  int64_t low = 0;
  for (int64_t high = count; high - low > 1;) {
    const int64_t middle = (low + high) / 2;
    (jobs[middle].first_chunk <= chunk ? low : high) = middle;
  }
  return low;
}

/// One element's weight and moments, in registers.
struct Element {
  float weight;
  float first;
  float second;
  float largest_second;
};

template <Method kMethod>
HOOKLINE_ELEMENTWISE Element load_element(const Rule& rule, int64_t i, float weight) {
  Element element{weight, 0, 0, 0};
  if constexpr (kMethod >= Method::momentum) element.first = rule.first[i];
  if constexpr (kMethod >= Method::adam) element.second = rule.second[i];
  if constexpr (kMethod == Method::amsgrad) element.largest_second = rule.largest_second[i];
  return element;
}

/// Stores the moments and returns the new weight. The gradient is scaled in two steps, so that the result is the same
/// to the bit whether or not a hook has had it unscaled in place first. SGD rounds where torch.optim's does, whose
/// `add` with an `alpha` is one fused multiply-add: some networks turn a last bit into another run within a few steps.
template <Method kMethod>
HOOKLINE_ELEMENTWISE float update_element(const Rule& rule, int64_t i, Element old, float grad, float factor,
                                          float clip) {
  const float direction = fmaf(rule.coupled_decay, old.weight, rule.sign * (grad * factor * clip));
  if constexpr (kMethod == Method::sgd) {
    return fmaf(-rule.step_size, direction, old.weight);
  } else if constexpr (kMethod < Method::adam) {
    const float velocity = fmaf(rule.one_minus_beta1, direction, rule.beta1 * old.first);
    rule.first[i] = velocity;
    // Nesterov's variant looks one step of momentum ahead.
    const float step = kMethod == Method::nesterov ? fmaf(rule.beta1, velocity, direction) : velocity;
    return fmaf(-rule.step_size, step, old.weight);
  } else {
    const float mean = old.first + rule.one_minus_beta1 * (direction - old.first);
    float square = rule.beta2 * old.second + rule.one_minus_beta2 * direction * direction;
    rule.first[i] = mean;
    rule.second[i] = square;
    if constexpr (kMethod == Method::amsgrad) {
      square = old.largest_second > square ? old.largest_second : square;
      rule.largest_second[i] = square;
    }
    return old.weight * rule.decoupled_decay -
           rule.step_size * (mean / (sqrtf(square) * rule.root_correction + rule.eps));
  }
}

template <Method kMethod>
struct MethodTag {
  static constexpr Method value = kMethod;
};

/// Turns a method known at run time into one known at compile time, outside the loop over elements.
template <class Function>
HOOKLINE_ELEMENTWISE void with_method(Method method, const Function& function) {
  switch (method) {
    case Method::sgd:
      return function(MethodTag<Method::sgd>{});
    case Method::momentum:
      return function(MethodTag<Method::momentum>{});
    case Method::nesterov:
      return function(MethodTag<Method::nesterov>{});
    case Method::adam:
      return function(MethodTag<Method::adam>{});
    case Method::amsgrad:
      return function(MethodTag<Method::amsgrad>{});
  }
}

}  // namespace hookline::kernels
