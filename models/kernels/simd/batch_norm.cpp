// BatchNorm, a residual sum and an activation, in two passes over memory each way. Sums over a few rows are in fp32,
// and sums of those in fp64.

#include <array>

#include <hookline/models/kernels/simd/algorithms.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

constexpr int64_t kChunkRows = 128;
/// A task has about so many floats.
constexpr int64_t kNormTask = 1 << 16;
/// So many rows share each load of a channel's values.
constexpr int kRowsAtOnce = 4;

/// Those that a pass goes through, and nulls.
using Tensors = std::array<const float*, 4>;

/// The rows in chunks, and the chunks in tasks.
struct Chunks {
  Chunks(int64_t row_count, int64_t channel_count)
      : channels(channel_count),
        width(round_up(channels, kCacheLine)),
        rows(Split::by(row_count, kChunkRows)),
        tasks(Split::by(rows.count(), ceil_div(kNormTask, rows.size * channels))) {}

  template <class Step>
  void for_each(const Step& step) const {
    run_tasks(tasks.count(), [&](int64_t task) {
      for (int64_t i = 0; i < tasks.length(task); ++i) step(tasks.begin(task) + i);
    });
  }

  /// Calls `step(channel, lanes, for_each_row)` for a few rows at a time. The last gives their elements' offsets.
  /// The CPU does not foresee accesses that jump between rows, so later rows of the tensors are prefetched.
  template <class Step>
  [[gnu::flatten]] void sweep(int64_t chunk, Tensors tensors, Step step) const {
    const int64_t stride = channels;
    const int64_t ahead = kRowsAtOnce * stride + 512;
    const auto sweep_rows = [&](int64_t row, auto count) {
      for_each_vector(stride, [&](int64_t channel, auto lanes) {
        for (const float* tensor : tensors) {
          if (tensor != nullptr) prefetch(tensor + row * stride + ahead + count() * channel, count() * kLanes);
        }
        step(channel, lanes,
             [&](const auto& visit) { unroll<count()>([&](int i) { visit((row + i) * stride + channel); }); });
      });
    };
    int64_t row = rows.begin(chunk);
    const int64_t end = row + rows.length(chunk);
    for (; row + kRowsAtOnce <= end; row += kRowsAtOnce) sweep_rows(row, std::integral_constant<int, kRowsAtOnce>());
    for (; row < end; ++row) sweep_rows(row, std::integral_constant<int, 1>());
  }

  /// For each channel, the sums of u and of u v, where `term(offset, channel, lanes)` gives u and v. They go to
  /// `sums` and `width` further.
  template <class Term>
  void sum(int64_t chunk, float* sums, Tensors tensors, Term term) const {
    __builtin_memset(sums, 0, 2 * width * sizeof(float));
    sweep(chunk, tensors, [=, products = sums + width](int64_t channel, auto lanes, const auto& for_each_row) {
      Vector of_terms(0);
      Vector of_products(0);
      for_each_row([&](int64_t offset) {
        const auto [u, v] = term(offset, channel, lanes);
        of_terms = of_terms + u;
        of_products = fmadd(u, v, of_products);
      });
      store(load(sums + channel) + of_terms, sums + channel);
      store(load(products + channel) + of_products, products + channel);
    });
  }

  int64_t channels;
  int64_t width;
  Split rows;
  Split tasks;
};

/// Calls `step(first, count)` for groups of channels, few enough for sums on the stack.
constexpr int64_t kGroup = 256;
template <class Step>
void for_each_group(int64_t channels, const Step& step) {
  const Split groups{channels, kGroup};
  run_tasks(groups.count(), [&](int64_t group) { step(groups.begin(group), groups.length(group)); });
}

template <class Step>
void with_variant(Activation activation, bool has_residual, const Step& step) {
  with_constant<3>(static_cast<int>(activation) + 1, [&](auto number) {
    constexpr std::integral_constant<Activation, static_cast<Activation>(number() - 1)> kActivation;
    has_residual ? step(kActivation, std::true_type()) : step(kActivation, std::false_type());
  });
}

/// A NaN stays one.
template <Activation kActivation>
Vector activate(const Vector& value) {
  if (kActivation == Activation::none) return value;
  return kActivation == Activation::relu ? clamp_min(value, Vector(0)) : clamp(value, Vector(0), Vector(6));
}

/// `value` is from before the activation, or from after it.
template <Activation kActivation>
Vector gradient_through(const Vector& value, const Vector& gradient) {
  if (kActivation == Activation::none) return gradient;
  const Vector is_flat =
      kActivation == Activation::relu ? value <= Vector(0) : (value <= Vector(0)) | (value >= Vector(6));
  return Vector::blendv(gradient, Vector(0), is_flat);
}

template <Activation kActivation, bool kHasResidual>
void backward(const Normalization& norm, const NormGradients& gradients) {
  const Chunks chunks(norm.rows, norm.channels);
  // Without a residual the activation's input is computed again, which is faster than reading its output.
  const auto terms = [=](int64_t offset, int64_t channel, auto lanes) {
    const Vector centred = load(norm.input + offset, lanes) - load(norm.mean + channel, lanes);
    const Vector value = kHasResidual
                             ? load(gradients.output + offset, lanes)
                             : fmadd(centred, load(norm.scale + channel, lanes), load(norm.bias + channel, lanes));
    return std::pair(gradient_through<kActivation>(value, load(gradients.output_grad + offset, lanes)), centred);
  };
  float* offsets = scratch(Scratch::shared, (chunks.rows.count() + 1) * 2 * chunks.width);
  float* slopes = offsets + chunks.width;
  float* sums = slopes + chunks.width;
  chunks.for_each([&](int64_t chunk) {
    chunks.sum(chunk, sums + chunk * 2 * chunks.width,
               {norm.input, gradients.output_grad, gradients.output, gradients.residual_grad},
               [=](int64_t offset, int64_t channel, auto lanes) {
                 const auto pair = terms(offset, channel, lanes);
                 if (kHasResidual) store(pair.first, gradients.residual_grad + offset, lanes);
                 return pair;
               });
  });

  // With g the gradient before the activation: dx = scale (g - mean(g) - (x - mean) mean(g (x - mean)) invstd^2).
  for_each_group(norm.channels, [&](int64_t first, int64_t count) {
    double of_terms[kGroup] = {};
    double of_products[kGroup] = {};
    for (int64_t chunk = 0; chunk < chunks.rows.count(); ++chunk) {
      const float* own = sums + chunk * 2 * chunks.width + first;
      for (int64_t i = 0; i < count; ++i) of_terms[i] += own[i];
      for (int64_t i = 0; i < count; ++i) of_products[i] += own[chunks.width + i];
    }
    const auto rows = static_cast<double>(norm.rows);
    for (int64_t i = 0, channel = first; i < count; ++i, ++channel) {
      const double invstd = gradients.invstd[channel];
      gradients.bias_grad[channel] = static_cast<float>(of_terms[i]);
      gradients.weight_grad[channel] = static_cast<float>(of_products[i] * invstd);
      offsets[channel] = gradients.is_training ? static_cast<float>(of_terms[i] / rows) : 0;
      slopes[channel] = gradients.is_training ? static_cast<float>(of_products[i] * invstd * invstd / rows) : 0;
    }
  });

  if (gradients.input_grad == nullptr) return;
  chunks.for_each([&](int64_t chunk) {
    const float* incoming = kHasResidual ? gradients.residual_grad : gradients.output_grad;
    chunks.sweep(chunk, {norm.input, incoming, gradients.input_grad},
                 [=](int64_t channel, auto lanes, const auto& for_each_row) {
                   const Vector scale = load(norm.scale + channel, lanes);
                   const Vector shift = load(offsets + channel, lanes);
                   const Vector slope = load(slopes + channel, lanes);
                   for_each_row([&](int64_t offset) {
                     const auto [computed, centred] = terms(offset, channel, lanes);
                     const Vector gradient = kHasResidual ? load(incoming + offset, lanes) : computed;
                     store((gradient - fmadd(centred, slope, shift)) * scale, gradients.input_grad + offset, lanes);
                   });
                 });
  });
}

}  // namespace

void moments(const float* input, int64_t rows, int64_t channels, float* mean, float* variance) {
  const Chunks chunks(rows, channels);
  float* sums = scratch(Scratch::shared, chunks.rows.count() * 2 * chunks.width);
  // Differences from the chunk's first row are summed, since plain squares would lose a small variance beside a large
  // mean.
  chunks.for_each([&](int64_t chunk) {
    chunks.sum(chunk, sums + chunk * 2 * chunks.width, {input},
               [=, origin = input + chunks.rows.begin(chunk) * channels](int64_t offset, int64_t channel, auto lanes) {
                 const Vector difference = load(input + offset, lanes) - load(origin + channel, lanes);
                 return std::pair(difference, difference);
               });
  });
  for_each_group(channels, [&](int64_t first, int64_t count) {
    double of_terms[kGroup] = {};
    double of_squares[kGroup] = {};
    for (int64_t chunk = 0; chunk < chunks.rows.count(); ++chunk) {
      const float* own = sums + chunk * 2 * chunks.width + first;
      const float* origin = input + chunks.rows.begin(chunk) * channels + first;
      const auto length = static_cast<double>(chunks.rows.length(chunk));
      for (int64_t i = 0; i < count; ++i) {
        const double shift = double{origin[i]} - input[first + i];  // To the first row of all.
        of_terms[i] += own[i] + length * shift;
        of_squares[i] += own[chunks.width + i] + shift * (2.0 * own[i] + length * shift);
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const double shift = of_terms[i] / static_cast<double>(rows);
      const double spread = of_squares[i] / static_cast<double>(rows) - shift * shift;
      mean[first + i] = static_cast<float>(input[first + i] + shift);
      variance[first + i] = spread < 0 ? 0 : static_cast<float>(spread);
    }
  });
}

void normalize(const Normalization& norm, const float* residual, float* output) {
  const Chunks chunks(norm.rows, norm.channels);
  with_variant(norm.activation, residual != nullptr, [&]<class Kind, class HasResidual>(Kind, HasResidual) {
    chunks.for_each([&](int64_t chunk) {
      chunks.sweep(chunk, {norm.input, residual, output}, [=](int64_t channel, auto lanes, const auto& for_each_row) {
        const Vector mean = load(norm.mean + channel, lanes);
        const Vector scale = load(norm.scale + channel, lanes);
        const Vector bias = load(norm.bias + channel, lanes);
        for_each_row([&](int64_t offset) {
          const Vector value = fmadd(load(norm.input + offset, lanes) - mean, scale, bias);
          store(activate<Kind::value>(HasResidual::value ? value + load(residual + offset, lanes) : value),
                output + offset, lanes);
        });
      });
    });
  });
}

void normalize_backward(const Normalization& norm, const NormGradients& gradients) {
  with_variant(norm.activation, gradients.residual_grad != nullptr,
               [&](auto activation, auto has_residual) { backward<activation(), has_residual()>(norm, gradients); });
}

}  // namespace hookline::simd::HOOKLINE_ISA
