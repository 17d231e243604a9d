#pragma once

#include <hookline/models/kernels/simd/vector.h>

// The innermost matrix product. A panel is a few columns of the right matrix, copied so that they are read in order.
namespace hookline::simd::HOOKLINE_ISA {

/// Twelve sums hide the latency of the multiply-adds, and with their operands fill AVX2's sixteen registers.
inline constexpr int kPanelRows = 6;
inline constexpr int64_t kPanelWidth = 2 * kLanes;

/// Copies `depth` x `columns` of a matrix into panels of `depth` x kPanelWidth, and pads the last with zeros.
void pack_panels(const Matrix& from, int64_t depth, int64_t columns, float* panels);

/// result = start + left panel, for `rows` x `columns`, which is at most a panel's width.
struct PanelProduct {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Matrix left;
  const float* panel;
  /// Null for zeros. With a stride of 0 it is a bias.
  const float* start;
  int64_t start_stride;
  float* result;
  int64_t result_stride;
};

void multiply_panel(const PanelProduct& product);

}  // namespace hookline::simd::HOOKLINE_ISA
