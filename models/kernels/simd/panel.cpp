#include <hookline/models/kernels/simd/panel.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

/// Keeps the compiler from finding each row from the one before, in a chain of additions as long as the arithmetic.
int64_t opaque(int64_t offset) {
  asm("" : "+r"(offset));
  return offset;
}

/// `last_lanes` are those of the last vector in a row.
template <int kRows, int kVectors, class Lanes>
[[gnu::flatten]] void multiply_rows(const PanelProduct& product, int64_t row, Lanes last_lanes) {
  Vector sums[kRows][kVectors];
  const auto for_each_sum = [&](const auto& step) {
    unroll<kRows>([&](int i) {
      if constexpr (kVectors == 2) step(sums[i][0], row + i, 0, AllLanes());
      step(sums[i][kVectors - 1], row + i, (kVectors - 1) * kLanes, last_lanes);
    });
  };
  for_each_sum([](Vector& sum, int64_t /*i*/, int64_t /*j*/, auto /*lanes*/) { sum = Vector(0); });
  const auto [first, row_stride, step] = product.left;
  const float* left = first + row * row_stride;
  const float* end = product.panel + product.depth * kPanelWidth;
  float* const result = product.result;
  const int64_t result_stride = product.result_stride;
  for_each_sum([&](Vector& /*sum*/, int64_t i, int64_t j, auto /*lanes*/) {
    __builtin_prefetch(result + i * result_stride + j, /*rw=*/1);
  });
  int64_t offsets[kRows];
  for (int i = 0; i < kRows; ++i) offsets[i] = opaque(i * row_stride);
#pragma GCC unroll 2
  for (const float* panel = product.panel; panel != end; panel += kPanelWidth, left += step) {
    Vector right[kVectors];
    unroll<kVectors>([&](int j) { right[j] = load(panel + j * kLanes); });
    unroll<kRows>([&](int i) {
      const Vector factor(left[offsets[i]]);
      unroll<kVectors>([&](int j) { sums[i][j] = fmadd(factor, right[j], sums[i][j]); });
    });
  }
  if (const float* start = product.start) {
    for_each_sum([&](Vector& sum, int64_t i, int64_t j, auto lanes) {
      sum = sum + load(start + i * product.start_stride + j, lanes);
    });
  }
  for_each_sum(
      [&](Vector& sum, int64_t i, int64_t j, auto lanes) { store(sum, result + i * result_stride + j, lanes); });
}

template <int kVectors, class Lanes>
void multiply_all_rows(const PanelProduct& product, Lanes last_lanes) {
  for (int64_t row = 0; row < product.rows; row += kPanelRows) {
    with_constant<kPanelRows>(product.rows - row,
                              [&](auto rows) { multiply_rows<rows(), kVectors>(product, row, last_lanes); });
  }
}

void pack_by_rows(const Matrix& from, int64_t depth, int64_t columns, float* panels) {
  for (int64_t row = 0; row < depth; ++row) {
    prefetch(from.data + (row + 8) * from.row_stride, columns);
    for_each_vector(columns, [&](int64_t column, auto lanes) {
      store(load(from.data + row * from.row_stride + column, lanes),
            panels + (column / kPanelWidth * depth + row) * kPanelWidth + column % kPanelWidth);
    });
  }
}

void pack_by_columns(const Matrix& from, int64_t depth, int64_t columns, float* panels) {
  for_each_vector(columns, [&](int64_t column, auto width) {
    float* panel = panels + column / kPanelWidth * depth * kPanelWidth + column % kPanelWidth;
    for_each_vector(depth, [&](int64_t row, auto height) {
      const float* square = from.data + column * from.column_stride + row;
      if (width == kLanes && height == kLanes) {
        at::vec::transpose_mxn<float, kLanes, kLanes>(square, from.column_stride, panel + row * kPanelWidth,
                                                      kPanelWidth);
      } else {
        at::vec::transpose_mxn<float>(square, from.column_stride, panel + row * kPanelWidth, kPanelWidth,
                                      static_cast<int>(width), static_cast<int>(height));
      }
    });
  });
}

}  // namespace

void pack_panels(const Matrix& from, int64_t depth, int64_t columns, float* panels) {
  if (columns % kPanelWidth != 0)
    __builtin_memset(panels + columns / kPanelWidth * depth * kPanelWidth, 0, depth * kPanelWidth * sizeof(float));
  (from.column_stride == 1 ? pack_by_rows : pack_by_columns)(from, depth, columns, panels);
}

void multiply_panel(const PanelProduct& product) {
  if (product.columns == kPanelWidth) return multiply_all_rows<2>(product, AllLanes());
  if (product.columns > kLanes) return multiply_all_rows<2>(product, product.columns - kLanes);
  if (product.columns == kLanes) return multiply_all_rows<1>(product, AllLanes());
  multiply_all_rows<1>(product, product.columns);
}

}  // namespace hookline::simd::HOOKLINE_ISA
