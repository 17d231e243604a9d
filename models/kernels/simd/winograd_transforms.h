#pragma once

#include <array>

#include <hookline/models/kernels/simd/vector.h>

// Winograd's F(4x4, 3x3) (Lavin and Gray, 2016). A 4 x 4 tile of outputs is Y = A' [(G g G') * (B' d B)] A, for a
// filter g and 6 x 6 inputs d, where * is elementwise: 36 products in place of 144. Each matrix evaluates or
// interpolates a polynomial at 0, a, -a, b, -b and infinity. With a and b near 1 and its inverse, rounding costs a
// third of what it does at the usual 1 and 2. A lane is a channel.
namespace hookline::simd::HOOKLINE_ISA {

inline constexpr float kA = 0.625F;
inline constexpr float kB = 1.5F;
inline constexpr float kA2 = kA * kA;
inline constexpr float kB2 = kB * kB;
/// G's rows are divided by the product of their point's distances from the other finite ones.
inline constexpr float kAtZero = 1 / (kA2 * kB2);
inline constexpr float kAtA = 1 / (2 * kA2 * (kA2 - kB2));
inline constexpr float kAtB = 1 / (2 * kB2 * (kB2 - kA2));

template <size_t kCount>
using Line = std::array<Vector, kCount>;

inline Vector add_times(const Vector& sum, float factor, const Vector& term) {
  return fmadd(Vector(factor), term, sum);
}

/// B' d. Its rows are the coefficients of x (x^2 - a^2) (x^2 - b^2), without the factor of their own point.
inline Line<6> transform_input(const Line<6>& d) {
  const Vector even_a = add_times(d[4], -kB2, d[2]);
  const Vector odd_a = add_times(d[3], -kB2, d[1]);
  const Vector even_b = add_times(d[4], -kA2, d[2]);
  const Vector odd_b = add_times(d[3], -kA2, d[1]);
  return {add_times(add_times(d[4], -kA2 - kB2, d[2]), kA2 * kB2, d[0]),
          add_times(even_a, kA, odd_a),
          add_times(even_a, -kA, odd_a),
          add_times(even_b, kB, odd_b),
          add_times(even_b, -kB, odd_b),
          add_times(add_times(d[5], -kA2 - kB2, d[3]), kA2 * kB2, d[1])};
}

/// G g.
inline Line<6> transform_filter(const Line<3>& g) {
  const Vector even_a = add_times(g[0], kA2, g[2]) * Vector(kAtA);
  const Vector even_b = add_times(g[0], kB2, g[2]) * Vector(kAtB);
  return {g[0] * Vector(kAtZero),
          add_times(even_a, kA * kAtA, g[1]),
          add_times(even_a, -kA * kAtA, g[1]),
          add_times(even_b, kB * kAtB, g[1]),
          add_times(even_b, -kB * kAtB, g[1]),
          g[2]};
}

/// A' m.
inline Line<4> transform_output(const Line<6>& m) {
  const Vector even_a = m[1] + m[2];
  const Vector odd_a = (m[1] - m[2]) * Vector(kA);
  const Vector even_b = m[3] + m[4];
  const Vector odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, add_times(odd_a, kB, odd_b), add_times(even_a * Vector(kA2), kB2, even_b),
          add_times(add_times(m[5], kA2, odd_a), kB2 * kB, odd_b)};
}

// The filter's gradient is G' [(A dY A') * (B' d B)] G, with the transposes of the last two.

/// A dy.
inline Line<6> transform_output_grad(const Line<4>& y) {
  const Vector even_a = add_times(y[0], kA2, y[2]);
  const Vector odd_a = add_times(y[1], kA2, y[3]);
  const Vector even_b = add_times(y[0], kB2, y[2]);
  const Vector odd_b = add_times(y[1], kB2, y[3]);
  return {y[0],
          add_times(even_a, kA, odd_a),
          add_times(even_a, -kA, odd_a),
          add_times(even_b, kB, odd_b),
          add_times(even_b, -kB, odd_b),
          y[3]};
}

/// G' u.
inline Line<3> transform_filter_grad(const Line<6>& u) {
  const Vector even_a = (u[1] + u[2]) * Vector(kAtA);
  const Vector even_b = u[3] + u[4];
  return {add_times(add_times(even_a, kAtB, even_b), kAtZero, u[0]),
          add_times((u[1] - u[2]) * Vector(kA * kAtA), kB * kAtB, u[3] - u[4]),
          add_times(add_times(u[5], kA2, even_a), kB2 * kAtB, even_b)};
}

/// Transforms the columns of a square, and then its rows. Elements are numbered row by row.
template <size_t kFrom, size_t kTo, Line<kTo> (*kTransform)(const Line<kFrom>&), class Read, class Write>
[[gnu::always_inline]] inline void transform_square(const Read& read, const Write& write) {
  std::array<Line<kFrom>, kTo> half;
  unroll<kFrom>([&](int j) {
    Line<kFrom> column;
    unroll<kFrom>([&](int i) { column[i] = read(i * kFrom + j); });
    const Line<kTo> transformed = kTransform(column);
    unroll<kTo>([&](int i) { half[i][j] = transformed[i]; });
  });
  unroll<kTo>([&](int i) {
    const Line<kTo> row = kTransform(half[i]);
    unroll<kTo>([&](int j) { write(i * kTo + j, row[j]); });
  });
}

}  // namespace hookline::simd::HOOKLINE_ISA
