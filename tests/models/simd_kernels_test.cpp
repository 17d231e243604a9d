// Our convolutions, BatchNorm and matrix product, held to float64 over random shapes.

#include <random>

#include <hookline/core/scope_exit.h>
#include <hookline/models/kernels/batch_norm.h>
#include <hookline/models/kernels/choice.h>
#include <hookline/models/kernels/convolution.h>
#include <hookline/models/kernels/linear.h>
#include <hookline/models/vision/parts.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using TensorList = std::vector<at::Tensor>;
using Function = std::function<at::Tensor(const TensorList&)>;

// The largest error of an element, over the root mean square of all. docs/speed.md states these.
constexpr double kWinogradError = 3e-5;
constexpr double kPlainError = 1e-5;

double error_of(const at::Tensor& found, const at::Tensor& exact) {
  return ((found - exact).abs().max() / exact.square().mean().sqrt().clamp_min(1e-30)).item<double>();
}

at::Tensor in_channels_last(const at::Tensor& images) { return images.contiguous(at::MemoryFormat::ChannelsLast); }

TensorList leaves_of(const TensorList& values, c10::ScalarType type) {
  TensorList leaves;
  for (const at::Tensor& value : values)
    leaves.push_back(value.defined() ? value.detach().to(type).requires_grad_() : value);
  return leaves;
}

TensorList defined_among(TensorList tensors) {
  std::erase_if(tensors, std::not_fn(&at::Tensor::defined));
  return tensors;
}

/// The result, and the gradients for a random one of the result's. With `twice`, the gradients of the first of those.
TensorList result_and_gradients(const Function& function, const TensorList& values, c10::ScalarType type,
                                bool twice = false) {
  const TensorList leaves = leaves_of(values, type);
  const at::Tensor result = function(leaves);
  if (!result.defined()) throw Error("no kernel of ours took it");
  const at::Tensor incoming = at::randn(result.sizes(), at::detail::createCPUGenerator(1)).to(type);
  TensorList all = torch::autograd::grad({result}, defined_among(leaves), {incoming}, twice, twice);
  if (twice) return torch::autograd::grad({all.front().square().sum()}, {leaves[1]});
  all.insert(all.begin(), result.detach());
  return all;
}

class SimdKernels : public Scratch {
 protected:
  void SetUp() override {
    if (simd_kernels() == nullptr) GTEST_SKIP() << "this CPU has no AVX2";
    at::manual_seed(0);
  }
  void TearDown() override { std::cout << "The largest error is " << worst_ << '\n'; }

  int64_t between(int64_t least, int64_t most) { return std::uniform_int_distribution<int64_t>(least, most)(chance_); }

  void expect_close(const at::Tensor& found, const at::Tensor& exact, double limit) {
    ASSERT_EQ(found.sizes(), exact.sizes());
    EXPECT_LE(error_of(found, exact), limit) << "in the one of " << found.sizes();
    worst_ = std::max(worst_, error_of(found, exact));
  }

  /// Also that the number of threads changes no bit.
  void expect_as_in_float64(const Function& ours, const Function& exact, const TensorList& values, double limit,
                            bool twice = false) {
    const ScopeExit restore([threads = at::get_num_threads()] { at::set_num_threads(threads); });
    at::set_num_threads(3);
    const TensorList threaded = result_and_gradients(ours, values, at::kFloat, twice);
    at::set_num_threads(1);
    const TensorList found = result_and_gradients(ours, values, at::kFloat, twice);
    const TensorList wanted = result_and_gradients(exact, values, at::kDouble, twice);
    for (size_t i = 0; i < wanted.size(); ++i) {
      expect_close(found[i], wanted[i], limit);
      if (!twice && found[i].dim() > 1) {
        EXPECT_TRUE(threaded[i].equal(found[i])) << i;
      }
    }
  }

  void expect_convolution(const at::Tensor& input, const at::Tensor& weight, const ConvGeometry& geometry, double limit,
                          bool twice = false) {
    SCOPED_TRACE(
        concat(input.sizes(), weight.sizes(), at::IntArrayRef(geometry.stride), at::IntArrayRef(geometry.padding)));
    const Function ours = [&](const TensorList& x) { return try_conv2d(x[0], x[1], x[2], geometry); };
    const Function libtorchs = [&](const TensorList& x) {
      return at::conv2d(x[0], x[1], x[2], geometry.stride, geometry.padding, geometry.dilation, geometry.groups);
    };
    const TensorList values{input, weight, between(0, 1) == 0 ? at::randn({weight.size(0)}) : at::Tensor()};
    expect_as_in_float64(ours, libtorchs, values, limit, twice);
    EXPECT_EQ(ours(values).is_contiguous(), libtorchs(values).is_contiguous());
  }

 private:
  std::mt19937 chance_{0};
  double worst_ = 0;
};

TEST_F(SimdKernels, WinogradHoldsForAnyShapeAndLayout) {
  for (int trial = 0; trial < 60; ++trial) {
    // A few have so many tiles or channels that they are split.
    const int64_t side = trial % 10 == 0 ? 70 : 20;
    const int64_t channels = trial % 10 == 5 ? 300 : 70;
    const at::Tensor input = at::randn({between(1, 4), between(16, channels), between(5, side), between(5, side)});
    const at::Tensor weight = at::randn({between(16, channels), input.size(1), 3, 3});
    expect_convolution(trial % 3 == 0 ? input : in_channels_last(input),
                       trial % 2 == 0 ? weight : in_channels_last(weight), {.padding = {between(0, 2), between(0, 2)}},
                       kWinogradError, /*twice=*/trial == 1);
  }
}

TEST_F(SimdKernels, DepthwiseHoldsForAnyShape) {
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t channels = between(16, 70);
    const at::Tensor weight = at::randn({channels, 1, between(1, 7), between(1, 7)});
    ConvGeometry geometry{
        {between(1, 3), between(1, 3)}, {between(0, 4), between(0, 4)}, {between(1, 3), between(1, 3)}, channels};
    const auto side = [&](int axis) {
      const int64_t least = geometry.dilation[axis] * (weight.size(2 + axis) - 1) + 1 - geometry.padding[axis];
      return std::max<int64_t>(least, 2) + between(0, trial % 10 == 0 ? 50 : 12);
    };
    const at::Tensor input = in_channels_last(at::randn({between(1, 3), channels, side(0), side(1)}));
    expect_convolution(input, weight, geometry, kPlainError, /*twice=*/trial == 1);
  }
}

// Through the table, since on an Intel CPU no layer calls these two.

TEST_F(SimdKernels, TheProductHoldsForAnyShapeAndStrides) {
  for (int trial = 0; trial < 120; ++trial) {
    std::array sizes{between(1, 70), between(1, 70), between(1, 70)};
    sizes.at(trial % 3) += trial % 4 == 0 ? between(200, 7000) : 0;
    if (trial % 25 == 1) sizes = {between(512, 900), between(512, 900), between(512, 900)};
    const auto [rows, depth, columns] = sizes;
    const auto matrix = [&](int64_t height, int64_t width) {
      const int64_t gap = between(0, 3);
      return between(0, 1) == 0 ? at::randn({height, width + gap}).narrow(1, 0, width)
                                : at::randn({width, height + gap}).narrow(1, 0, height).t();
    };
    const at::Tensor left = matrix(rows, depth);
    const at::Tensor right = matrix(depth, columns);
    const at::Tensor bias = at::randn({columns}) * (trial % 2);
    const at::Tensor result = at::full({rows, columns}, NAN);
    simd_kernels()->multiply({rows,
                              depth,
                              columns,
                              {floats_of(left), left.stride(0), left.stride(1)},
                              {floats_of(right), right.stride(0), right.stride(1)},
                              trial % 2 == 0 ? nullptr : floats_of(bias),
                              result.data_ptr<float>()});
    expect_close(result, left.to(at::kDouble).mm(right.to(at::kDouble)) + bias, kPlainError);
  }
}

TEST_F(SimdKernels, ASmallLinearLayerHoldsForAnyShapeAndGradientLayout) {
  for (int trial = 0; trial < 240; ++trial) {
    SCOPED_TRACE(trial);
    std::array sizes{between(2, 16), between(2, 16), between(2, 16)};
    sizes.at(trial % 3) = between(0, 3) == 0 ? 1 : between(2, 128);
    const auto [rows, inputs, outputs] = sizes;
    // With one input, a whole gradient may be a multiple of the weights' sum, which therefore must not cancel.
    const at::Tensor weight = between(0, 1) == 0 ? at::rand({outputs, inputs}) : at::rand({inputs, outputs}).t();
    const at::Tensor bias = outputs > 1 && between(0, 1) == 0 ? at::randn({outputs}) : at::Tensor();
    // The layer's gradient comes dense, transposed, or broadcast along either axis.
    const auto use = [kind = trial % 4](const at::Tensor& y) {
      return kind == 0 ? y : kind == 1 ? y.t() : y.size(kind - 2) < y.numel() ? y.sum(kind - 2) : y;
    };
    expect_as_in_float64([&](const TensorList& x) { return use(hookline::linear(x[0], x[1], x[2])); },
                         [&](const TensorList& x) { return use(at::linear(x[0], x[1], x[2])); },
                         {at::randn({rows, inputs}), weight, bias}, kPlainError);
  }
}

TEST_F(SimdKernels, PointwiseIsAConvolution) {
  const TensorList values{in_channels_last(at::randn({3, 21, 9, 5})), at::randn({37, 21, 1, 1}), at::randn({37})};
  const TensorList wanted =
      result_and_gradients([](const TensorList& x) { return at::conv2d(x[0], x[1], x[2]); }, values, at::kDouble);
  const at::Tensor incoming = in_channels_last(at::randn(wanted[0].sizes(), at::detail::createCPUGenerator(1)));
  const TensorList found{at::empty_like(incoming), at::empty_like(values[0]), at::empty_like(values[1])};
  const simd::Convolution shape{3, 21, 37, {9, 9, 1, 1, 0, 1}, {5, 5, 1, 1, 0, 1}};
  const auto& [forward, input_gradient, weight_gradient] = simd_kernels()->pointwise;
  forward(shape, floats_of(values[0]), floats_of(values[1]), floats_of(values[2]), found[0].data_ptr<float>());
  input_gradient(shape, floats_of(incoming), floats_of(values[1]), found[1].data_ptr<float>());
  weight_gradient(shape, floats_of(incoming), floats_of(values[0]), found[2].data_ptr<float>());
  for (size_t i = 0; i < found.size(); ++i) expect_close(found[i], wanted[i], kPlainError);
}

TEST_F(SimdKernels, BatchNormHoldsWithEachActivationAndResidual) {
  for (int trial = 0; trial < 96; ++trial) {
    SCOPED_TRACE(trial);
    const auto activation = static_cast<simd::Activation>(trial % 3);
    const bool is_training = trial / 6 % 2 == 0;
    const int64_t channels = between(16, trial % 7 == 0 ? 600 : 70);
    const at::Tensor input =
        in_channels_last(at::randn({between(2, 4), channels, between(2, 20), between(2, 20)}) * 2 + 3);
    const TensorList running{at::randn({channels}) + 3, at::rand({channels}) + 1};
    TensorList moved;
    at::Tensor output;
    const Function ours = [&](const TensorList& x) {
      moved = {running[0].clone(), running[1].clone()};
      return output = try_batch_norm(x[0], {x[1], x[2], moved[0], moved[1], is_training, 0.3, 1e-3, activation, x[3]});
    };
    const TensorList exactly_moved{running[0].to(at::kDouble), running[1].to(at::kDouble)};
    const Function exact = [&](const TensorList& x) {
      at::Tensor value =
          at::batch_norm(x[0], x[1], x[2], exactly_moved[0], exactly_moved[1], is_training, 0.3, 1e-3, false);
      if (x[3].defined()) value = value + x[3];
      if (activation == simd::Activation::none) return value;
      // Within rounding of a kink, either side's gradient is right.
      const double top = activation == simd::Activation::relu6 ? 6 : INFINITY;
      return value.detach().clamp(0, top) + (value - value.detach()) * (output.gt(0) & output.lt(top));
    };
    const at::Tensor residual = trial / 3 % 2 == 0 ? at::randn(input.sizes()) : at::Tensor();
    expect_as_in_float64(ours, exact, {input, at::randn({channels}) * 3, at::randn({channels}), residual}, kPlainError,
                         /*twice=*/trial >= 84);
    for (int i = 0; i < 2; ++i) expect_close(moved[i], exactly_moved[i], kPlainError);
  }
}

TEST_F(SimdKernels, BatchNormKeepsASmallVarianceBesideALargeMean) {
  const at::Tensor input = in_channels_last(at::randn({4, 16, 30, 30}) * 0.01 + 1000);
  const at::Tensor variance = at::zeros({16});
  try_batch_norm(input, {at::ones({16}), at::zeros({16}), at::zeros({16}), variance, true, 1, 1e-5});
  expect_close(variance, input.to(at::kDouble).var({0, 2, 3}), kPlainError);
}

TEST_F(SimdKernels, WhatIsNotFiniteStaysSoForTheUpdateToBeSkipped) {
  for (const float fault : {NAN, INFINITY}) {
    const at::Tensor input = in_channels_last(at::randn({2, 16, 6, 6}));
    input[1][5][3][3] = fault;
    EXPECT_FALSE(try_conv2d(input, at::ones({16, 16, 3, 3}), {}, {}).sum().isfinite().item<bool>());
    EXPECT_FALSE(hookline::linear(input[1][5].contiguous(), at::ones({3, 6}), {}).sum().isfinite().item<bool>());
    for (const auto activation : {simd::Activation::relu, simd::Activation::relu6}) {
      const at::Tensor output =
          try_batch_norm(input, {at::ones({16}), at::zeros({16}), {}, {}, true, 0.1, 1e-5, activation});
      EXPECT_TRUE(output.select(1, 5).isnan().all().item<bool>());
      EXPECT_EQ(output.isnan().sum().item<int>(), 2 * 6 * 6);
    }
  }
}

TEST_F(SimdKernels, WrongArgumentsAreLeftForLibTorchToRefuse) {
  const at::Tensor input = in_channels_last(at::randn({1, 16, 6, 6}));
  const at::Tensor weight = at::ones({16, 16, 3, 3});
  EXPECT_FALSE(try_conv2d(input, at::ones({16, 17, 3, 3}), {}, {}).defined());
  EXPECT_FALSE(try_conv2d(input, weight, at::ones({3}), {}).defined());
  EXPECT_FALSE(try_conv2d(input, weight, {}, {.padding = {-1, 0}}).defined());
  EXPECT_FALSE(try_conv2d(input, weight.to(at::kDouble), {}, {}).defined());
  EXPECT_FALSE(try_conv2d(input, at::ones({16, 1, 7, 7}), {}, {.stride = {2, 2}, .groups = 16}).defined());
  EXPECT_THROW(hookline::linear(at::ones({2, 3}), at::ones({4, 5}), {}), c10::Error);
  EXPECT_THROW(hookline::linear(at::ones({2, 3}), at::ones({4, 3}), at::ones({3})), c10::Error);
  EXPECT_FALSE(try_batch_norm(input, {at::ones({15}), at::ones({16}), {}, {}, true, 0.1, 1e-5}).defined());
  EXPECT_FALSE(try_batch_norm(input, {at::ones({16}), at::ones({16}), {}, {}, false, 0.1, 1e-5}).defined());
  EXPECT_FALSE(
      try_batch_norm(at::ones({1, 16, 1, 1}), {at::ones({16}), at::ones({16}), {}, {}, true, 0.1, 1e-5}).defined());
}

TEST_F(SimdKernels, ABackboneIsAsCloseToFloat64AsWithLibTorchs) {
  const ScopeExit restore([] { set_cpu_kernels_enabled(true); });
  const at::Tensor images = in_channels_last(at::randn({4, 3, 64, 64}));
  for (const Config& options :
       {Config{{"type", "ResNet"}, {"depth", 18}, {"num_stages", 2}, {"zero_init_residual", false}},
        Config{{"type", "ResNet"}, {"depth", 50}, {"num_stages", 1}, {"zero_init_residual", false}},
        Config{{"type", "MobileNetV2"}, {"out_indices", List{2}}}}) {
    const auto features = [&](bool are_ours, c10::ScalarType type) {
      at::manual_seed(0);
      set_cpu_kernels_enabled(are_ours);
      const std::shared_ptr<Backbone> backbone = builtin_registries()->backbones.build(options);
      for (const at::Tensor& parameter : backbone->parameters()) parameter.set_data(parameter.to(type));
      for (const at::Tensor& buffer : backbone->buffers())
        buffer.set_data(buffer.is_floating_point() ? buffer.to(type) : buffer);
      return backbone->forward_stages(images.to(type)).back();
    };
    const at::Tensor exact = features(false, at::kDouble);
    const at::Tensor ours = features(true, at::kFloat);
    const at::Tensor libtorchs = features(false, at::kFloat);
    EXPECT_FALSE(ours.equal(libtorchs));
    expect_close(ours, exact, 3 * error_of(libtorchs, exact));
  }
}

}  // namespace
}  // namespace hookline::test
