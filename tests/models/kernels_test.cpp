// The built-in models' own tanh and pooling, held against LibTorch's.

#include <random>

#include <hookline/models/kernels/average_pool.h>
#include <hookline/models/kernels/tanh.h>

namespace hookline::test {
namespace {

using Operator = std::function<at::Tensor(const at::Tensor&)>;

/// The result, the gradient of its squares' sum, and the gradient of that one's.
std::vector<at::Tensor> derivatives_of(const Operator& function, const at::Tensor& values) {
  const at::Tensor input = values.detach().requires_grad_();
  const auto slope = [&](bool is_tracked) {
    return torch::autograd::grad({function(input).square().sum()}, {input}, {}, is_tracked, is_tracked).front();
  };
  return {function(input), slope(false), torch::autograd::grad({slope(true).square().sum()}, {input}).front()};
}

TEST(FastTanh, IsWithinThreeUnitsInTheLastPlaceOverAllFloats) {
  const at::Tensor positive = at::arange(0, 0x7F800001, 509, at::kLong).to(at::kInt).view(at::kFloat);
  const at::Tensor exact = positive.to(at::kDouble).tanh();
  const at::Tensor rounded = exact.to(at::kFloat);
  const at::Tensor unit = (rounded.nextafter(at::full({}, 2.0)) - rounded).to(at::kDouble);
  EXPECT_LE(((fast_tanh(positive) - exact).abs() / unit).max().item<double>(), 3);
  EXPECT_TRUE(fast_tanh(-positive).equal(-fast_tanh(positive)));
  EXPECT_TRUE(fast_tanh(at::full({5000}, INFINITY)).eq(1).all().item<bool>());
  EXPECT_TRUE(fast_tanh(at::full({5000}, NAN)).isnan().all().item<bool>());
}

TEST(FastTanh, HasTanhsDerivativesInAnyLayout) {
  at::manual_seed(0);
  const at::Tensor images = at::randn({7, 6, 21, 23});
  for (const at::Tensor& input : {images, images.contiguous(at::MemoryFormat::ChannelsLast), images.slice(3, 1)}) {
    const auto expected = derivatives_of([](const at::Tensor& x) { return x.tanh(); }, input);
    const auto found = derivatives_of(fast_tanh, input);
    for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(found[i].allclose(expected[i], 1e-5, 1e-5)) << i;
  }
}

TEST(AveragePool, GivesLibTorchsBitsForAnyShape) {
  at::manual_seed(0);
  std::mt19937 chance(0);
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(chance); };
  for (int trial = 0; trial < 100; ++trial) {
    const int64_t side = up_to(4);
    const int64_t ragged = trial % 5 == 0 ? 1 : 0;
    const at::Tensor images = at::randn({up_to(9), up_to(20), side * up_to(9), side * up_to(9) + ragged})
                                  .contiguous(at::MemoryFormat::ChannelsLast);
    const auto expected = derivatives_of([&](const at::Tensor& x) { return at::avg_pool2d(x, side); }, images);
    const auto found = derivatives_of([&](const at::Tensor& x) { return average_pool(x, side); }, images);
    EXPECT_TRUE(found[0].equal(expected[0]) && found[1].equal(expected[1])) << images.sizes() << " by " << side;
    EXPECT_TRUE(found[2].allclose(expected[2], 1e-5, 1e-6)) << images.sizes() << " by " << side;
  }
}

}  // namespace
}  // namespace hookline::test
