#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/hooks/amp_optimizer_hook.h>
#include <hookline/optim/adam.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

namespace nn = torch::nn;

/// Has a sparse or dense embedding, a convolution, and a tied, a frozen and an unused parameter.
struct Unusual : Model {
  explicit Unusual(bool is_sparse) : embedding(nn::EmbeddingOptions(5, 12).sparse(is_sparse)) {
    register_module("embedding", embedding);
    register_parameter("tied", linear->weight);
    frozen.set_requires_grad(false);
  }

  Losses loss(const Batch& batch) override {
    const at::Tensor features = conv(embedding(batch.at("inputs")).view({-1, 3, 2, 2})).flatten(1);
    return {{"loss", at::linear(linear(features * frozen), linear->weight).square()}};
  }

  nn::Embedding embedding;
  nn::Conv2d conv = register_module("conv", nn::Conv2d(3, 4, 2));
  nn::Linear linear = register_module("linear", nn::Linear(4, 4));
  at::Tensor frozen = register_parameter("frozen", at::randn({4}));
  at::Tensor unused = register_parameter("unused", at::randn({4}));
};

using UnusualParameters = OnEachDevice;
ON_EACH_DEVICE(UnusualParameters);

TEST_P(UnusualParameters, TrainAsUnderLibTorchsOwnOptimizer) {
  const at::Tensor tokens = at::tensor({0, 1, 1, 3, 4, 0}, at::kLong);
  torch::manual_seed(0);
  Unusual reference(false);
  // With the usual eps, Adam turns the rounding of a gradient near zero into a whole step either way.
  torch::optim::AdamW adamw(reference.Module::parameters(false),
                            torch::optim::AdamWOptions(0.01).weight_decay(0.5).eps(0.01));
  adamw.add_param_group(
      {{reference.embedding->weight, reference.conv->weight, reference.conv->bias, reference.linear->bias}});
  for (const at::Tensor& pair : tokens.split(2)) {
    adamw.zero_grad();
    reference.loss({{"inputs", pair}}).at("loss").mean().backward();
    adamw.step();
  }
  const TensorMap wanted = tensors_in(ParameterTable(reference, at::kCPU, false).state_dict());

  for (const auto& [level, tolerance] : {std::pair{"O0", 1e-4}, {"O2", 2e-3}}) {
    torch::manual_seed(0);
    const auto model = std::make_shared<Unusual>(true);
    Runner runner(model, {.length = RunLength::epochs(1), .device = GetParam(), .channels_last = true});
    runner.add_optimizer(make<AdamW>({{"lr", 0.01}, {"weight_decay", 0.5}, {"eps", 0.01}}));
    runner.register_hook(make<AMPFP16OptimizerHook>({{"opt_level", level}, {"loss_scale", 16}}));
    runner.run(std::make_shared<DataLoader>(std::make_shared<TensorDataset>(TensorMap{{"inputs", tokens}}),
                                            LoaderOptions{.batch_size = 2, .shuffle = false}));
    EXPECT_LT(distance(copy_weights(runner), wanted), tolerance) << level;
    EXPECT_EQ(model->conv->weight.stride(1), 1);
    EXPECT_EQ(&runner.parameters().at("tied"), &runner.parameters().at("linear.weight"));
  }
}

}  // namespace
}  // namespace hookline::test
