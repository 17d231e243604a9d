// LibTorch pools channels-last images a pixel at a time, which leaves its vectors empty if there are few channels.
// These loops run along whole rows.

#include <hookline/models/kernels/average_pool.h>

#include <algorithm>

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include <hookline/core/tracing.h>
#include <hookline/models/cpu_kernels.h>

namespace hookline {
namespace {

constexpr int64_t kPoolGrain = 1 << 15;

/// Of images that the windows tile exactly, so that a batch is one tall image. A band is the rows of one output row.
struct Bands {
  Bands(at::IntArrayRef sizes, int64_t window)
      : side(window), channels(sizes[1]), row(sizes[1] * sizes[3]), count(sizes[0] * sizes[2] / window) {}

  int64_t grain() const { return std::max<int64_t>(kPoolGrain / (row * side), 1); }
  float area() const { return static_cast<float>(side * side); }

  int64_t side;
  int64_t channels;
  int64_t row;
  int64_t count;
};

void pool_bands(const Bands bands, const float* images, float* means, int64_t begin, int64_t end) {
  // A window starts at every pixel here. Those between the wanted ones cost less than stepping over them.
  const int64_t length = bands.row - (bands.side - 1) * bands.channels;
  std::vector<float> sums(length);
  for (int64_t band = begin; band < end; ++band) {
    std::ranges::fill(sums, 0);
    for (int64_t y = band * bands.side; y < (band + 1) * bands.side; ++y) {
      for (int64_t x = 0; x < bands.side; ++x) {
        const float* from = images + y * bands.row + x * bands.channels;
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) sums[i] += from[i];
      }
    }
    float* to = means + band * bands.row / bands.side;
    for (int64_t start = 0; start < length; start += bands.side * bands.channels) {
      for (int64_t c = 0; c < bands.channels; ++c) *to++ = sums[start + c] / bands.area();
    }
  }
}

void spread_bands(const Bands bands, const float* incoming, float* gradient, int64_t begin, int64_t end) {
  for (int64_t band = begin; band < end; ++band) {
    const float* from = incoming + band * bands.row / bands.side;
    float* first_row = gradient + band * bands.side * bands.row;
    for (float* to = first_row; to < first_row + bands.row; from += bands.channels) {
      for (int64_t x = 0; x < bands.side; ++x) {
        for (int64_t c = 0; c < bands.channels; ++c) *to++ = from[c] / bands.area();
      }
    }
    for (int64_t y = 1; y < bands.side; ++y) std::copy_n(first_row, bands.row, first_row + y * bands.row);
  }
}

template <auto kKernel>
at::Tensor for_each_band(const Bands& bands, const at::Tensor& from, at::IntArrayRef result_sizes) {
  at::Tensor result = at::empty(result_sizes, from.options(), at::MemoryFormat::ChannelsLast);
  const auto* source = from.const_data_ptr<float>();
  auto* target = result.data_ptr<float>();
  at::parallel_for(0, bands.count, bands.grain(),
                   [&](int64_t begin, int64_t end) { kKernel(bands, source, target, begin, end); });
  return result;
}

struct AveragePool : torch::autograd::Function<AveragePool> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& images, int64_t side) {
    context->saved_data["side"] = side;
    return for_each_band<pool_bands>({images.sizes(), side}, images,
                                     {images.size(0), images.size(1), images.size(2) / side, images.size(3) / side});
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& incoming) {
    const int64_t side = context->saved_data["side"].toInt();
    const at::Tensor means = incoming.front().contiguous(at::MemoryFormat::ChannelsLast);
    if (c10::GradMode::is_enabled()) {  // A second derivative is wanted, so autograd must see the steps.
      return {means.div(side * side).repeat_interleave(side, 2).repeat_interleave(side, 3), {}};
    }
    const std::array sizes{means.size(0), means.size(1), means.size(2) * side, means.size(3) * side};
    return {for_each_band<spread_bands>({sizes, side}, means, sizes), {}};
  }
};

}  // namespace

at::Tensor average_pool(const at::Tensor& images, int64_t side) {
  const bool fits = images.is_cpu() && images.scalar_type() == at::kFloat && images.numel() > 0 &&
                    images.is_contiguous(at::MemoryFormat::ChannelsLast) && images.size(2) % side == 0 &&
                    images.size(3) % side == 0;
  return fits && cpu_kernels_enabled() && !is_tracing() ? AveragePool::apply(images, side)
                                                        : at::avg_pool2d(images, side);
}

}  // namespace hookline
