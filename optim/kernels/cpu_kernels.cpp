// Compiled once for each instruction set, with HOOKLINE_KERNELS as the name of the table to define. All else here has
// internal linkage or is inlined, so that code for one set never runs in place of another's.

#include <hookline/optim/kernels/cpu_kernels.h>

#ifdef __F16C__
#include <immintrin.h>
#else
#include <c10/util/Half.h>
#endif

#include <hookline/optim/kernels/element_math.h>

namespace hookline::kernels {
namespace {

/// Half-precision data passes through fp32 buffers of this many elements, which stay in the first-level cache.
constexpr int64_t kBlock = 256;
/// The sum has the same number of partial sums under every instruction set, and so the same bits.
constexpr int64_t kLanes = 16;
/// The CPU's own prefetching stops at the end of each page.
constexpr int64_t kAhead = 1024;

void upcast_fp16(const uint16_t* from, float* to, int64_t count) {
#ifdef __F16C__
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
  }
  for (; i < count; ++i) to[i] = _cvtsh_ss(from[i]);
#else
  for (int64_t i = 0; i < count; ++i) to[i] = c10::Half(from[i], c10::Half::from_bits());
#endif
}

void narrow_fp16(const float* from, uint16_t* to, int64_t count) {
#ifdef __F16C__
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  for (; i < count; ++i) to[i] = _mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(from[i]), _MM_FROUND_TO_NEAREST_INT), 0);
#else
  for (int64_t i = 0; i < count; ++i) to[i] = c10::Half(from[i]).x;
#endif
}

/// bfloat16 is the upper half of a float. Adding just under half a unit, plus the last bit kept, rounds to even.
void narrow_bf16(const float* from, uint16_t* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = __builtin_bit_cast(uint32_t, from[i]);
    const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
    to[i] = is_nan ? 0x7FC0U : (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  }
}

/// Returns the elements as floats: where they are, or in `buffer`.
const float* as_floats(const void* data, Format format, int64_t begin, int64_t count, float* buffer) {
  if (format == Format::fp32) return static_cast<const float*>(data) + begin;
  const uint16_t* halves = static_cast<const uint16_t*>(data) + begin;
  if (format == Format::fp16) {
    upcast_fp16(halves, buffer, count);
  } else {
    for (int64_t i = 0; i < count; ++i) buffer[i] = __builtin_bit_cast(float, uint32_t{halves[i]} << 16U);
  }
  return buffer;
}

double sum_squares(const Job& job, int64_t begin, int64_t end) {
  alignas(64) float buffer[kBlock];
  alignas(64) double lanes[kLanes] = {};
  const float factor = job.grad_factor;
  double sum = 0;
  for (int64_t block = begin; block < end; block += kBlock) {
    const int64_t count = end - block < kBlock ? end - block : kBlock;
    const float* grad = as_floats(job.grad, job.grad_format, block, count, buffer);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      if (job.grad_format == Format::fp32) __builtin_prefetch(grad + i + kAhead);
#pragma omp simd
      for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += scaled_square(grad[i + lane], factor);
    }
    for (; i < count; ++i) sum += scaled_square(grad[i], factor);
  }
  for (const double lane : lanes) sum += lane;
  return sum;
}

/// Gives the master weights the elements that the model has written to their half-precision copies.
void update_masters(const Job& job, int64_t begin, int64_t count) {
  alignas(64) uint16_t rounded[kBlock];
  float* master = job.full + begin;
  const uint16_t* half = static_cast<const uint16_t*>(job.half) + begin;
  (job.half_format == Format::fp16 ? narrow_fp16 : narrow_bf16)(master, rounded, count);
  if (__builtin_memcmp(rounded, half, count * sizeof(uint16_t)) == 0) return;
  alignas(64) float buffer[kBlock];
  const float* written = as_floats(job.half, job.half_format, begin, count, buffer);
  for (int64_t i = 0; i < count; ++i) master[i] = rounded[i] == half[i] ? master[i] : written[i];
}

template <Method kMethod>
void update_with(const Job& job, int64_t begin, int64_t end, float clip) {
  alignas(64) float grad_buffer[kBlock];
  alignas(64) float weight_buffer[kBlock];
  const Rule rule = job.rule;
  const float factor = job.grad_factor;
  for (int64_t block = begin; block < end; block += kBlock) {
    const int64_t count = end - block < kBlock ? end - block : kBlock;
    const float* grad = as_floats(job.grad, job.grad_format, block, count, grad_buffer);
    float* weight = job.full != nullptr ? job.full + block : weight_buffer;
    if (job.full == nullptr) as_floats(job.half, job.half_format, block, count, weight_buffer);
    if (job.full != nullptr && job.half != nullptr) update_masters(job, block, count);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      weight[i] = update_element<kMethod>(rule, block + i, load_element<kMethod>(rule, block + i, weight[i]), grad[i],
                                          factor, clip);
    }
    if (job.half == nullptr) continue;
    (job.half_format == Format::fp16 ? narrow_fp16 : narrow_bf16)(weight, static_cast<uint16_t*>(job.half) + block,
                                                                  count);
  }
}

void update(const Job& job, int64_t begin, int64_t end, float clip) {
  with_method(job.rule.method, [&](auto method) { update_with<decltype(method)::value>(job, begin, end, clip); });
}

}  // namespace

const CpuKernels HOOKLINE_KERNELS{sum_squares, update};

}  // namespace hookline::kernels
