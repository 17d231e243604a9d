// A matrix product in blocks: some panels stay in the second-level cache, and a few rows in the first.

#include <hookline/models/kernels/simd/algorithms.h>
#include <hookline/models/kernels/simd/panel.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;
/// Enough to make up for packing the panels.
constexpr int64_t kBlockRows = 768;
/// So many rows of a transposed left matrix are packed at a time.
constexpr int64_t kPackedRows = int64_t{16} * kPanelRows;

Matrix from_corner(const Matrix& matrix, int64_t row, int64_t column) {
  return {matrix.data + row * matrix.row_stride + column * matrix.column_stride, matrix.row_stride,
          matrix.column_stride};
}

/// Into groups of `depth` x kPanelRows.
void pack_rows(const Matrix& from, int64_t rows, int64_t depth, float* groups) {
  for (int64_t step = 0; step < depth; ++step) {
    const float* column = from.data + step * from.column_stride;
    prefetch(column + 8 * from.column_stride, rows);
    float* to = groups + step * kPanelRows;
    int64_t row = 0;
    for (; row + kPanelRows <= rows; row += kPanelRows)
      __builtin_memcpy(to + row * depth, column + row, kPanelRows * sizeof(float));
    for (int64_t rest = 0; row + rest < rows; ++rest) to[row * depth + rest] = column[row + rest];
  }
}

/// Its result is part of a matrix that is `stride` wide.
void multiply_block(const Product& block, int64_t stride) {
  float* panels = scratch(Scratch::of_task, kBlockDepth * (round_up(block.columns, kPanelWidth) + kPackedRows));
  float* groups = panels + kBlockDepth * round_up(block.columns, kPanelWidth);
  const bool is_transposed = block.left.column_stride != 1;
  const int64_t rows_ahead = ceil_div(kPanelRows, ceil_div(block.columns, kPanelWidth));
  const Split depths = Split::by(block.depth, kBlockDepth, kLanes);
  for (int64_t piece = 0; piece < depths.count(); ++piece) {
    const int64_t depth = depths.length(piece);
    pack_panels(from_corner(block.right, depths.begin(piece), 0), depth, block.columns, panels);
    for (int64_t row = 0; row < block.rows; row += kPanelRows) {
      Matrix left = from_corner(block.left, row, depths.begin(piece));
      if (is_transposed) {
        if (row % kPackedRows == 0) pack_rows(left, std::min(kPackedRows, block.rows - row), depth, groups);
        left = {groups + row % kPackedRows * depth, 1, kPanelRows};
      }
      for (int64_t column = 0, next = kPanelRows; column < block.columns; column += kPanelWidth) {
        // The next rows, spread over the panels.
        for (int64_t i = 0; !is_transposed && i < rows_ahead && next < 2 * int64_t{kPanelRows}; ++i, ++next)
          prefetch(left.data + next * left.row_stride, depth);
        float* result = block.result + row * stride + column;
        const float* bias = block.bias != nullptr ? block.bias + column : nullptr;
        multiply_panel({.rows = std::min<int64_t>(kPanelRows, block.rows - row),
                        .depth = depth,
                        .columns = std::min(kPanelWidth, block.columns - column),
                        .left = left,
                        .panel = panels + column * depth,
                        .start = piece > 0 ? result : bias,
                        .start_stride = piece > 0 ? stride : 0,
                        .result = result,
                        .result_stride = stride});
      }
    }
  }
}

}  // namespace

void multiply(const Product& product) {
  if (product.rows * product.depth * product.columns <= kSmallProduct) return multiply_block(product, product.columns);
  // A weight's gradient is small and deep, so its depth is split too.
  constexpr int64_t kPartDepth = 2048;
  constexpr int64_t kFloatsOfParts = 1 << 20;
  const int64_t size = product.rows * product.columns;
  const Split parts = Split::into(
      product.depth, std::max<int64_t>(std::min(product.depth / kPartDepth, kFloatsOfParts / size), 1), kBlockDepth);
  float* results = parts.count() > 1 ? scratch(Scratch::shared, parts.count() * size) : product.result;

  int64_t row_blocks = ceil_div(product.rows, kBlockRows);
  int64_t column_blocks = ceil_div(product.columns, kBlockColumns);
  const int64_t threads = thread_count();
  const auto is_balanced = [&](int64_t tasks) { return tasks % threads == 0 || tasks >= 8 * threads; };
  while (!is_balanced(parts.count() * row_blocks * column_blocks))
    ++(product.rows / row_blocks >= product.columns / column_blocks ? row_blocks : column_blocks);
  const Split rows = Split::into(product.rows, row_blocks, kPanelRows);
  const Split columns = Split::into(product.columns, column_blocks, kPanelWidth);

  run_tasks(parts.count() * rows.count() * columns.count(), [&](int64_t task) {
    const int64_t j = task % columns.count();
    const int64_t i = task / columns.count() % rows.count();
    const int64_t part = task / columns.count() / rows.count();
    multiply_block({.rows = rows.length(i),
                    .depth = parts.length(part),
                    .columns = columns.length(j),
                    .left = from_corner(product.left, rows.begin(i), parts.begin(part)),
                    .right = from_corner(product.right, parts.begin(part), columns.begin(j)),
                    .bias = product.bias != nullptr && part == 0 ? product.bias + columns.begin(j) : nullptr,
                    .result = results + part * size + rows.begin(i) * product.columns + columns.begin(j)},
                   product.columns);
  });
  if (parts.count() > 1) sum_parts(results, parts.count(), size, product.result);
}

}  // namespace hookline::simd::HOOKLINE_ISA
