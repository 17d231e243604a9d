// At each of the 36 points, the sum over channels or tiles is a matrix product. A task transforms what it needs just
// before it multiplies, so no transformed tensor goes to memory, at the price that several tasks transform the same.

#include <numeric>

#include <hookline/models/kernels/simd/algorithms.h>
#include <hookline/models/kernels/simd/panel.h>
#include <hookline/models/kernels/simd/winograd_transforms.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kTaps = 9;
/// A product's most tiles and channels. With these, what a task reuses fits the second-level cache.
constexpr int64_t kTiles = 66;
constexpr int64_t kChannels = 64;

/// A matrix for each point or tap. The cache line between them keeps them out of each other's cache sets.
struct Planes {
  static constexpr int64_t stride_for(int64_t floats) { return (ceil_div(floats, kCacheLine) | 1) * kCacheLine; }
  float* operator[](int64_t plane) const { return data + plane * stride; }
  Planes from(int64_t offset) const { return {data + offset, stride}; }

  float* data;
  int64_t stride;
};

/// For each pair, so many planes of so many floats.
template <size_t kCount>
std::array<Planes, kCount> scratch_planes(const std::array<int64_t, 2> (&wanted)[kCount]) {
  int64_t total = 0;
  for (const auto& [planes, floats] : wanted) total += planes * Planes::stride_for(floats);
  float* next = scratch(Scratch::of_task, total);
  std::array<Planes, kCount> made{};
  for (size_t i = 0; i < kCount; ++i) {
    made[i] = {next, Planes::stride_for(wanted[i][1])};
    next = made[i][wanted[i][0]];
  }
  return made;
}

/// The tiles of the output, and where each lies in the input or the output.
struct Tiling {
  explicit Tiling(const Convolution& shape)
      : down(ceil_div(shape.height.output, 4)),
        across(ceil_div(shape.width.output, 4)),
        count(shape.images * down * across) {}

  /// The pixels of a tile, row by row, with `outside` for those that the image lacks.
  template <int64_t kSide, class Float>
  std::array<Float*, kSide * kSide> pixels(const Convolution& shape, int64_t tile, Float* images,
                                           Float* outside) const {
    constexpr bool kIsInput = kSide == 6;
    const int64_t height = kIsInput ? shape.height.input : shape.height.output;
    const int64_t width = kIsInput ? shape.width.input : shape.width.output;
    const int64_t channels = kIsInput ? shape.inputs : shape.outputs;
    const int64_t top = tile / across % down * 4 - (kIsInput ? shape.height.padding : 0);
    const int64_t left = tile % across * 4 - (kIsInput ? shape.width.padding : 0);
    Float* image = images + tile / across / down * height * width * channels;
    std::array<Float*, kSide * kSide> found{};
    for (int64_t y = top, i = 0; y < top + kSide; ++y) {
      for (int64_t x = left; x < left + kSide; ++x, ++i)
        found[i] = y >= 0 && y < height && x >= 0 && x < width ? image + (y * width + x) * channels : outside;
    }
    return found;
  }

  int64_t down;
  int64_t across;
  int64_t count;
};

/// Transforms some channels of a tile's pixels. `place` says where in a plane a channel goes.
template <size_t kSide, Line<6> (*kTransform)(const Line<kSide>&), class Place>
[[gnu::flatten]] void transform_tile(const std::array<const float*, kSide * kSide>& pixels, int64_t channels, Planes to,
                                     const Place& place) {
  for_each_vector(channels, [&](int64_t channel, auto lanes) {
    const Planes target = to.from(place(channel));
    transform_square<kSide, 6, kTransform>([&](int i) { return load(pixels[i] + channel, lanes); },
                                           [&](int point, const Vector& value) { store(value, target[point]); });
  });
}

[[gnu::flatten]] void transform_filters(Planes taps, int64_t floats, Planes to) {
  for (int64_t offset = 0; offset < floats; offset += kLanes) {
    transform_square<3, 6, transform_filter>([&](int tap) { return load(taps[tap] + offset); },
                                             [&](int point, const Vector& value) { store(value, to[point] + offset); });
  }
}

[[gnu::flatten]] void write_tile(Planes sums, const float* bias, int64_t channels,
                                 const std::array<float*, 16>& pixels) {
  for_each_vector(channels, [&](int64_t channel, auto lanes) {
    const Vector shift = bias != nullptr ? load(bias + channel, lanes) : Vector(0);
    transform_square<6, 4, transform_output>(
        [&](int point) { return load(sums[point] + channel); },
        [&](int i, const Vector& value) { store(value + shift, pixels[i] + channel, lanes); });
  });
}

/// `filters` is inputs x outputs for the first tap, and the next tap's is `tap_stride` further.
void convolve(const Convolution& shape, const float* input, const Matrix& filters, int64_t tap_stride,
              const float* bias, float* output) {
  const Tiling tiling(shape);
  const Split tiles = Split::by(tiling.count, kTiles, kPanelRows);
  const Split depths{shape.inputs, kChannels};
  const int64_t threads = thread_count();
  const int64_t slices = tiles.count() >= 4 * threads ? 1 : threads / std::gcd(tiles.count(), threads);
  const Split outputs = Split::into(shape.outputs, slices, kPanelWidth);
  float* zeros = scratch(Scratch::shared, shape.inputs);
  __builtin_memset(zeros, 0, shape.inputs * sizeof(float));

  run_tasks(tiles.count() * outputs.count(), [&](int64_t task) {
    const int64_t first = tiles.begin(task / outputs.count());
    const int64_t rows = tiles.length(task / outputs.count());
    const int64_t slice = task % outputs.count();
    const auto [inputs, taps, panels, sums, discarded] = scratch_planes({{depths.count() * kPoints, rows * kChannels},
                                                                         {kTaps, kChannels * kPanelWidth},
                                                                         {kPoints, kChannels * kPanelWidth},
                                                                         {kPoints, rows * kPanelWidth},
                                                                         {1, kPanelWidth}});
    const int64_t piece_stride = kPoints * inputs.stride;
    for (int64_t row = 0; row < rows; ++row) {
      transform_tile<6, transform_input>(
          tiling.pixels<6, const float>(shape, first + row, input, zeros), shape.inputs, inputs.from(row * kChannels),
          [=](int64_t channel) { return channel / kChannels * piece_stride + channel % kChannels; });
    }
    const int64_t end = outputs.begin(slice) + outputs.length(slice);
    for (int64_t column = outputs.begin(slice); column < end; column += kPanelWidth) {
      const int64_t columns = std::min(kPanelWidth, end - column);
      for (int64_t piece = 0; piece < depths.count(); ++piece) {
        const int64_t depth = depths.length(piece);
        const float* corner = filters.data + depths.begin(piece) * filters.row_stride + column * filters.column_stride;
        for (int64_t tap = 0; tap < kTaps; ++tap)
          pack_panels({corner + tap * tap_stride, filters.row_stride, filters.column_stride}, depth, columns,
                      taps[tap]);
        transform_filters(taps, depth * kPanelWidth, panels);
        for (int64_t point = 0; point < kPoints; ++point) {
          multiply_panel({.rows = rows,
                          .depth = depth,
                          .columns = round_up(columns, kLanes),
                          .left = {inputs[piece * kPoints + point], kChannels, 1},
                          .panel = panels[point],
                          .start = piece > 0 ? sums[point] : nullptr,
                          .start_stride = kPanelWidth,
                          .result = sums[point],
                          .result_stride = kPanelWidth});
        }
      }
      for (int64_t row = 0; row < rows; ++row) {
        write_tile(sums.from(row * kPanelWidth), bias != nullptr ? bias + column : nullptr, columns,
                   tiling.pixels<4>(shape, first + row, output + column, discarded.data));
      }
    }
  });
}

/// `filter` has a row of `stride` floats for each tap.
[[gnu::flatten]] void write_filter_grad(Planes sums, int64_t channels, bool adds, float* filter, int64_t stride) {
  for_each_vector(channels, [&](int64_t channel, auto lanes) {
    transform_square<6, 3, transform_filter_grad>([&](int point) { return load(sums[point] + channel); },
                                                  [&](int tap, const Vector& value) {
                                                    float* to = filter + tap * stride + channel;
                                                    store(adds ? value + load(to, lanes) : value, to, lanes);
                                                  });
  });
}

}  // namespace

void winograd(const Convolution& shape, const float* input, const float* weight, const float* bias, float* output) {
  convolve(shape, input, {weight, 1, kTaps * shape.inputs}, shape.inputs, bias, output);
}

// It is a convolution too: from outputs to inputs, with each filter turned by 180 degrees.
void winograd_input_gradient(const Convolution& shape, const float* output_grad, const float* weight,
                             float* input_grad) {
  const auto reverse = [](const Axis& axis) { return Axis{axis.output, axis.input, 3, 1, 2 - axis.padding, 1}; };
  convolve({shape.images, shape.outputs, shape.inputs, reverse(shape.height), reverse(shape.width)}, output_grad,
           {weight + (kTaps - 1) * shape.inputs, kTaps * shape.inputs, 1}, -shape.inputs, nullptr, input_grad);
}

void winograd_weight_gradient(const Convolution& shape, const float* output_grad, const float* input,
                              float* weight_grad) {
  constexpr int64_t kSliceOutputs = 128;
  constexpr int64_t kSummedTiles = 128;
  constexpr int64_t kTasks = 16;
  constexpr int64_t kFloatsOfParts = 1 << 23;
  const Tiling tiling(shape);
  const Split tiles = Split::by(tiling.count, kSummedTiles);
  const int64_t slices = ceil_div(shape.outputs, kSliceOutputs);
  const int64_t size = shape.outputs * kTaps * shape.inputs;
  const Split parts = Split::into(tiles.count(), std::min(ceil_div(kTasks, slices), ceil_div(kFloatsOfParts, size)));
  const Split outputs = Split::into(shape.outputs, std::max(slices, thread_count() / parts.count()), kLanes);
  const int64_t zero_count = round_up(std::max(outputs.size, kPanelWidth), kCacheLine);
  float* zeros = scratch(Scratch::shared, zero_count + (parts.count() > 1 ? parts.count() * size : 0));
  __builtin_memset(zeros, 0, zero_count * sizeof(float));
  float* results = parts.count() > 1 ? zeros + zero_count : weight_grad;

  run_tasks(parts.count() * outputs.count(), [&](int64_t task) {
    const int64_t part = task / outputs.count();
    const int64_t first_output = outputs.begin(task % outputs.count());
    const int64_t rows = outputs.length(task % outputs.count());
    const int64_t width = Planes::stride_for(rows);
    const auto [gradients, panels, sums] = scratch_planes(
        {{kPoints, tiles.size * width}, {kPoints, tiles.size * kPanelWidth}, {kPoints, rows * kPanelWidth}});
    const auto in_order = [](int64_t channel) { return channel; };
    for (int64_t piece = parts.begin(part); piece < parts.begin(part) + parts.length(part); ++piece) {
      const int64_t first = tiles.begin(piece);
      const int64_t depth = tiles.length(piece);
      for (int64_t i = 0; i < depth; ++i) {
        transform_tile<4, transform_output_grad>(
            tiling.pixels<4, const float>(shape, first + i, output_grad + first_output, zeros), rows,
            gradients.from(i * width), in_order);
      }
      for (int64_t column = 0; column < shape.inputs; column += kPanelWidth) {
        const int64_t columns = std::min(kPanelWidth, shape.inputs - column);
        for (int64_t i = 0; i < depth; ++i) {
          transform_tile<6, transform_input>(tiling.pixels<6, const float>(shape, first + i, input + column, zeros),
                                             columns, panels.from(i * kPanelWidth), in_order);
        }
        for (int64_t point = 0; point < kPoints; ++point) {
          multiply_panel({.rows = rows,
                          .depth = depth,
                          .columns = round_up(columns, kLanes),
                          .left = {gradients[point], 1, width},
                          .panel = panels[point],
                          .result = sums[point],
                          .result_stride = kPanelWidth});
        }
        for (int64_t row = 0; row < rows; ++row) {
          write_filter_grad(sums.from(row * kPanelWidth), columns, piece > parts.begin(part),
                            results + part * size + (first_output + row) * kTaps * shape.inputs + column, shape.inputs);
        }
      }
    }
  });
  if (parts.count() > 1) sum_parts(results, parts.count(), size, weight_grad);
}

}  // namespace hookline::simd::HOOKLINE_ISA
