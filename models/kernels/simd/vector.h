#pragma once

#include <type_traits>

#include <ATen/cpu/vec/vec.h>

#include <hookline/models/kernels/simd/kernels.h>

// The namespace keeps the linker from taking one instruction set's function for another's.
namespace hookline::simd::HOOKLINE_ISA {

using Vector = at::vec::Vectorized<float>;
inline constexpr int64_t kLanes = Vector::size();
/// In floats.
inline constexpr int64_t kCacheLine = 16;

/// The number of lanes in use, where that is known to be all.
using AllLanes = std::integral_constant<int64_t, kLanes>;

inline Vector load(const float* from, AllLanes /*lanes*/ = {}) { return Vector::loadu(from); }
/// The other lanes are zero.
inline Vector load(const float* from, int64_t lanes) { return Vector::loadu(from, lanes); }
inline void store(const Vector& vector, float* to, AllLanes /*lanes*/ = {}) { vector.store(to); }
inline void store(const Vector& vector, float* to, int64_t lanes) { vector.store(to, static_cast<int>(lanes)); }

/// For memory that will be read soon, in an order that the CPU does not foresee.
inline void prefetch(const float* from, int64_t count) {
  for (int64_t offset = 0; offset < count; offset += kCacheLine) __builtin_prefetch(from + offset);
}

/// Calls `step(offset, lanes)` for each vector of `count` floats.
template <class Step>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, const Step& step) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) step(offset, AllLanes());
  if (offset < count) step(offset, count - offset);
}

/// Calls `step(0)` to `step(kCount - 1)` with no loop, so that arrays of vectors can live in registers.
template <int kCount, class Step>
[[gnu::always_inline]] inline void unroll(const Step& step) {
  if constexpr (kCount > 0) {
    unroll<kCount - 1>(step);
    step(std::integral_constant<int, kCount - 1>());
  }
}

/// Gives `step` a count from 1 to `kMost` as a constant.
template <int kMost, class Step>
[[gnu::always_inline]] inline void with_constant(int64_t count, const Step& step) {
  if (count >= kMost) {
    step(std::integral_constant<int, kMost>());
  } else if constexpr (kMost > 1) {
    with_constant<kMost - 1>(count, step);
  }
}

constexpr int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return ceil_div(count, size) * size; }

/// [0, total) in pieces of one size, of which the last may be shorter.
struct Split {
  /// Into about `pieces`, whose size is a multiple of `unit`.
  static Split into(int64_t total, int64_t pieces, int64_t unit = 1) {
    return {total, round_up(ceil_div(total, pieces), unit)};
  }
  /// Evenly, into pieces of at most about `size`.
  static Split by(int64_t total, int64_t size, int64_t unit = 1) { return into(total, ceil_div(total, size), unit); }

  int64_t count() const { return ceil_div(total, size); }
  int64_t begin(int64_t piece) const { return piece * size; }
  int64_t length(int64_t piece) const { return std::min(size, total - piece * size); }

  int64_t total;
  int64_t size;
};

}  // namespace hookline::simd::HOOKLINE_ISA
