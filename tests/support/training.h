#pragma once

#include <torch/torch.h>

#include <hookline/core/model.h>
#include <hookline/optim/parameter_table.h>
#include <hookline/recipe/recipe.h>
#include <hookline/runner/hook.h>
#include <hookline/runner/outputs.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {

using Strings = std::vector<std::string>;
using Prepare = std::function<void(Runner&)>;

/// Runs each test on the CPU and on a GPU, and skips the second where there is none.
class OnEachDevice : public Scratch, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
  static torch::Device device() { return {GetParam() == "cpu" ? "cpu" : "cuda:0"}; }
  static std::string device_option() { return "device=" + GetParam(); }
};

#define ON_EACH_DEVICE(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("cpu", "cuda"), [](const auto& info) { return info.param; })

bool has_gpu();

/// An MLP on the parity data: 10 batches of 8 an epoch, in order, for 3 epochs on the CPU, working in run/.
Config small_recipe(const Strings& overrides = {});

/// Writes `small_recipe` to exp.json.
void write_small_recipe(const Strings& overrides = {});

/// Trains a recipe in this process, and returns copies of the final weights and buffers.
TensorMap train(const Config& config, const Prepare& prepare = nullptr, const RecipeOptions& options = {});

TensorMap copy_weights(Runner& runner);
TensorMap tensors_in(const Value& dict);

/// The largest gap between tensors of the same name. It is infinite if either has a NaN.
double distance(const TensorMap& a, const TensorMap& b);

/// A model of loose parameters, whose loss is their sum.
class LooseParameters : public Model {
 public:
  explicit LooseParameters(const std::vector<at::Tensor>& values);
  Losses loss(const Batch& batch) override;
};

}  // namespace hookline::test
