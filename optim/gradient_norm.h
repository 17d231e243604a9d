#pragma once

#include <vector>

#include <hookline/parallel/parameter.h>

namespace hookline {

/// The p-norm of all the gradients that these parameters have. It is finite exactly if all their elements are.
/// If they are sharded it is that of the full gradients, and every rank must call it.
HOOKLINE_API double gradient_norm(const std::vector<const Parameter*>& parameters, double p);

/// That norm, computed in `type` at least, as one double on the gradients' device. Without gradients it is on the CPU.
at::Tensor gradient_norm_in(c10::ScalarType type, const std::vector<const Parameter*>& parameters, double p);

}  // namespace hookline
