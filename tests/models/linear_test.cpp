// The built-in models' linear layer has an autograd node of its own. Here it is held against LibTorch's.

#include <random>

#include <hookline/core/model.h>
#include <hookline/core/scope_exit.h>
#include <hookline/models/cpu_kernels.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {
namespace {

/// An MLP of two layers, and the same function of the same parameters in LibTorch's operators.
struct TwoLayers {
  TwoLayers(int64_t rows, int64_t width, int64_t classes)
      : model(builtin_registries()->models.build({{"type", "MLP"}, {"dims", List{width, width + 1, classes}}})),
        inputs(at::randn({rows, width}).requires_grad_()),
        labels(at::randint(classes, {rows}, at::kLong)) {}

  at::Tensor ours() const { return model->loss({{"inputs", inputs}, {"labels", labels}}).at("loss"); }

  at::Tensor libtorchs() const {
    const std::vector<at::Tensor> p = model->parameters();
    return at::cross_entropy_loss(at::linear(at::linear(inputs, p[0], p[1]).relu(), p[2], p[3]), labels);
  }

  std::vector<at::Tensor> leaves() const {
    std::vector<at::Tensor> all = model->parameters();
    all.push_back(inputs);
    return all;
  }

  std::shared_ptr<Model> model;
  at::Tensor inputs;
  at::Tensor labels;
};

TEST(LinearLayer, GivesLibTorchsBitsOnItsKernelsWhateverIsFrozen) {
  set_cpu_kernels_enabled(false);
  const ScopeExit restore([] { set_cpu_kernels_enabled(true); });
  at::manual_seed(0);
  std::mt19937 chance(0);
  std::uniform_int_distribution<int64_t> size(2, 70);
  for (unsigned trained = 1; trained < 32; ++trained) {
    const TwoLayers net{size(chance), size(chance), size(chance)};
    std::vector<at::Tensor> sources;
    for (unsigned bit = 1; const at::Tensor& leaf : net.leaves()) {
      if (leaf.requires_grad_((trained & bit) != 0).requires_grad()) sources.push_back(leaf);
      bit *= 2;
    }
    ASSERT_TRUE(net.ours().equal(net.libtorchs()));
    const auto expected = torch::autograd::grad({net.libtorchs()}, sources);
    const auto found = torch::autograd::grad({net.ours()}, sources);
    for (size_t i = 0; i < sources.size(); ++i) EXPECT_TRUE(found[i].equal(expected[i])) << trained << ", " << i;
  }
}

TEST(LinearLayer, HasASecondDerivativeForAGradientPenalty) {
  at::manual_seed(0);
  const TwoLayers net(5, 4, 3);
  const auto penalty_gradients = [&](const at::Tensor& loss) {
    const at::Tensor slope = torch::autograd::grad({loss}, {net.inputs}, {}, true, /*create_graph=*/true).front();
    return torch::autograd::grad({slope.square().sum()}, net.leaves());
  };
  const auto expected = penalty_gradients(net.libtorchs());
  const auto found = penalty_gradients(net.ours());
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(found[i].allclose(expected[i])) << i;
}

TEST(LinearLayer, NoticesAWeightThatChangedAfterTheForwardPass) {
  const TwoLayers net(5, 4, 3);
  const at::Tensor loss = net.ours();
  net.model->parameters().front().detach().zero_();
  EXPECT_THAT(failure_of<c10::Error>([&] { loss.backward(); }), HasSubstr("modified by an inplace operation"));
}

}  // namespace
}  // namespace hookline::test
