// A depthwise convolution has so little arithmetic that its speed is the memory's. Each pass goes through its tensors
// once, in order.

#include <vector>

#include <hookline/models/kernels/simd/algorithms.h>

namespace hookline::simd::HOOKLINE_ISA {
namespace {

/// So many pixels share each load of a weight.
constexpr int kRunLength = 6;
/// A task has about so many floats of its result.
constexpr int64_t kDepthwiseTask = 1 << 15;

/// A position in the filter, and the one in the source that it meets.
struct Tap {
  int64_t filter;
  int64_t source;
};

/// Positions along an axis for which the same taps fall inside the source. `taps` are those of the first.
struct Run {
  int64_t first;
  int64_t count;
  std::vector<Tap> taps;
};

/// How one axis of a target gathers from a source: the output from the input or, backward, the other way round.
struct Gather {
  Gather(const Axis& axis, bool is_backward, int64_t longest)
      : targets(is_backward ? axis.input : axis.output),
        sources(is_backward ? axis.output : axis.input),
        target_step(is_backward ? axis.stride : 1),
        source_step(is_backward ? 1 : axis.stride) {
    for (int64_t phase = 0; phase < target_step; ++phase) {
      for (int64_t target = phase; target < targets; target += target_step) {
        std::vector<Tap> taps;
        for (int64_t k = 0; k < axis.kernel; ++k) {
          const int64_t shift = k * axis.dilation - axis.padding;
          const int64_t source = is_backward ? (target - shift) / axis.stride : target * axis.stride + shift;
          if (source >= 0 && source < sources && (target - shift) % target_step == 0) taps.push_back({k, source});
        }
        if (target > phase && runs.back().count < longest &&
            std::ranges::equal(taps, runs.back().taps, {}, &Tap::filter, &Tap::filter)) {
          ++runs.back().count;
        } else {
          runs.push_back({target, 1, std::move(taps)});
        }
      }
    }
    std::ranges::sort(runs, {}, &Run::first);
  }

  int64_t targets;
  int64_t sources;
  int64_t target_step;
  int64_t source_step;
  std::vector<Run> runs;
};

/// One run of pixels in one row. Offsets and steps count floats.
struct Stretch {
  /// Calls `step` with the offsets in the weight and in the source.
  template <class Step>
  void for_each_tap(const Step& step) const {
    for (const Tap& y : down->taps) {
      for (const Tap& x : across->taps)
        step((y.filter * kernel_width + x.filter) * channels, image + (y.source * source_width + x.source) * channels);
    }
  }

  /// The CPU does not foresee accesses that jump between pixels and rows. So with each vector of channels, this asks
  /// for a share of the target and of the source's newest rows, two stretches ahead.
  template <int kLength>
  void look_ahead(int64_t channel, const float* source, const float* targets) const {
    const auto ahead = [&](const float* first, int64_t step) {
      const int64_t pixels = step == channels ? kLength : 2 * kLength;
      prefetch(first + 2 * step * kLength + channel * pixels, pixels * kLanes);
    };
    ahead(targets + target, target_step);
    if (down->taps.empty() || across->taps.empty()) return;
    const float* corner = source + image + across->taps.front().source * channels;
    ahead(corner + std::max(down->taps.front().source, down->taps.back().source) * source_width * channels,
          source_step);
    if (source_step > channels) ahead(corner + (down->taps.back().source - 1) * source_width * channels, source_step);
  }

  const Run* down;
  const Run* across;
  int64_t channels;
  int64_t kernel_width;
  int64_t source_width;
  int64_t image;
  int64_t target;
  int64_t target_step;
  int64_t source_step;
};

class Walk {
 public:
  Walk(const Convolution& shape, bool is_backward)
      : shape_(shape), down_(shape.height, is_backward, 1), across_(shape.width, is_backward, kRunLength) {}

  /// The target's rows in all images, for tasks.
  Split rows(int64_t most_tasks) const {
    const int64_t count = shape_.images * down_.targets;
    return Split::into(count, std::min(ceil_div(count * across_.targets * shape_.inputs, kDepthwiseTask), most_tasks));
  }

  /// Calls `step(stretch, length)`, with the length as a constant.
  template <class Step>
  void for_each_stretch(const Split& rows, int64_t task, const Step& step) const {
    const int64_t channels = shape_.inputs;
    for (int64_t row = rows.begin(task); row < rows.begin(task) + rows.length(task); ++row) {
      for (const Run& run : across_.runs) {
        const Stretch stretch{.down = &down_.runs[row % down_.targets],
                              .across = &run,
                              .channels = channels,
                              .kernel_width = shape_.width.kernel,
                              .source_width = across_.sources,
                              .image = row / down_.targets * down_.sources * across_.sources * channels,
                              .target = (row * across_.targets + run.first) * channels,
                              .target_step = across_.target_step * channels,
                              .source_step = across_.source_step * channels};
        with_constant<kRunLength>(run.count, [&](auto length) { step(stretch, length); });
      }
    }
  }

 private:
  Convolution shape_;
  Gather down_;
  Gather across_;
};

template <int kLength>
[[gnu::flatten]] void filter_stretch(Stretch stretch, const float* source, const float* weight, const float* bias,
                                     float* target) {
  for_each_vector(stretch.channels, [&](int64_t channel, auto lanes) {
    stretch.look_ahead<kLength>(channel, source, target);
    Vector sums[kLength];
    unroll<kLength>([&](int i) { sums[i] = bias != nullptr ? load(bias + channel, lanes) : Vector(0); });
    stretch.for_each_tap([&](int64_t tap, int64_t pixel) {
      const Vector factor = load(weight + tap + channel, lanes);
      const float* first = source + pixel + channel;
      unroll<kLength>([&](int i) { sums[i] = fmadd(factor, load(first + i * stretch.source_step, lanes), sums[i]); });
    });
    unroll<kLength>([&](int i) { store(sums[i], target + stretch.target + i * stretch.target_step + channel, lanes); });
  });
}

template <int kLength>
[[gnu::flatten]] void correlate_stretch(Stretch stretch, const float* output_grad, const float* input,
                                        float* weight_grad) {
  for_each_vector(stretch.channels, [&](int64_t channel, auto lanes) {
    stretch.look_ahead<kLength>(channel, input, output_grad);
    Vector factors[kLength];
    unroll<kLength>(
        [&](int i) { factors[i] = load(output_grad + stretch.target + i * stretch.target_step + channel, lanes); });
    stretch.for_each_tap([&](int64_t tap, int64_t pixel) {
      const float* first = input + pixel + channel;
      Vector sum(0);
      unroll<kLength>([&](int i) { sum = fmadd(factors[i], load(first + i * stretch.source_step, lanes), sum); });
      store(sum + load(weight_grad + tap + channel, lanes), weight_grad + tap + channel, lanes);
    });
  });
}

void filter(const Walk& walk, const float* source, const float* weight, const float* bias, float* target) {
  const Split rows = walk.rows(16 * thread_count());
  run_tasks(rows.count(), [&](int64_t task) {
    walk.for_each_stretch(rows, task, [&](const Stretch& stretch, auto length) {
      filter_stretch<length()>(stretch, source, weight, bias, target);
    });
  });
}

}  // namespace

void depthwise(const Convolution& shape, const float* input, const float* weight, const float* bias, float* output) {
  filter(Walk(shape, /*is_backward=*/false), input, weight, bias, output);
}

void depthwise_input_gradient(const Convolution& shape, const float* output_grad, const float* weight,
                              float* input_grad) {
  filter(Walk(shape, /*is_backward=*/true), output_grad, weight, nullptr, input_grad);
}

void depthwise_weight_gradient(const Convolution& shape, const float* output_grad, const float* input,
                               float* weight_grad) {
  constexpr int64_t kMostParts = 64;
  const Walk walk(shape, /*is_backward=*/false);
  const Split rows = walk.rows(kMostParts);
  const int64_t size = shape.height.kernel * shape.width.kernel * shape.inputs;
  float* parts = scratch(Scratch::shared, rows.count() * size);
  run_tasks(rows.count(), [&](int64_t task) {
    float* sums = scratch(Scratch::of_task, size);  // In `parts`, two threads would write to one cache line.
    __builtin_memset(sums, 0, size * sizeof(float));
    walk.for_each_stretch(rows, task, [&](const Stretch& stretch, auto length) {
      correlate_stretch<length()>(stretch, output_grad, input, sums);
    });
    __builtin_memcpy(parts + task * size, sums, size * sizeof(float));
  });
  sum_parts(parts, rows.count(), size, weight_grad);
}

}  // namespace hookline::simd::HOOKLINE_ISA
