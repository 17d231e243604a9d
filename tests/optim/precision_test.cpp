#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/hooks/amp_optimizer_hook.h>
#include <hookline/optim/half_emulation.h>
#include <hookline/optim/sgd.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

namespace nn = torch::nn;
constexpr auto kFloat = at::kFloat;
constexpr auto kHalf = at::kHalf;

/// Records the types that it really computes in. Its loss takes no care of precision itself.
struct Spy : Model {
  Losses loss(const Batch& batch) override {
    input = batch.at("inputs").scalar_type();
    const at::Tensor hidden = norm(conv(batch.at("inputs")));
    activation = hidden.scalar_type();
    const at::Tensor loss = at::mse_loss(linear(hidden.flatten(1)), batch.at("targets"));
    loss_type = loss.scalar_type();
    target = batch.at("targets").scalar_type();
    conv->weight.register_hook([this](const at::Tensor& grad) { gradient = grad.scalar_type(); });
    return {{"loss", loss}};
  }

  nn::Conv2d conv = register_module("conv", nn::Conv2d(2, 4, 3));
  nn::BatchNorm2d norm = register_module("norm", nn::BatchNorm2d(4));
  nn::Linear linear = register_module("linear", nn::Linear(4, 1));
  at::ScalarType input{}, target{}, activation{}, loss_type{}, gradient{};
};

struct Level {
  const char* options;
  at::ScalarType weights, batch_norm, activations;
  bool has_masters;
  double scale;
};

using PrecisionLevels = OnEachDevice;
ON_EACH_DEVICE(PrecisionLevels);

TEST_P(PrecisionLevels, UseTheTypesThatTheyPromise) {
  for (const Level& level : std::vector<Level>{
           {R"({"opt_level": "O0"})", kFloat, kFloat, kFloat, false, 1},
           {R"({})", kFloat, kFloat, kHalf, false, 65536},
           {R"({"opt_level": "O1", "dtype": "bfloat16"})", kFloat, kFloat, at::kBFloat16, false, 1},
           {R"({"opt_level": "O2"})", kHalf, kFloat, kHalf, true, 65536},
           {R"({"opt_level": "O2", "dtype": "bfloat16"})", at::kBFloat16, kFloat, at::kBFloat16, true, 1},
           {R"({"opt_level": "O2", "master_weights": false, "loss_scale": 8})", kHalf, kFloat, kHalf, false, 8},
           {R"({"opt_level": "O3"})", kHalf, kHalf, kHalf, false, 1},
           {R"({"opt_level": "O3", "keep_batchnorm_fp32": true, "master_weights": true})", kHalf, kFloat, kHalf, true,
            1}}) {
    SCOPED_TRACE(level.options);
    const auto spy = std::make_shared<Spy>();
    const at::Tensor original = spy->conv->weight.detach().clone();
    Runner runner(spy, {.length = RunLength::iters(1), .device = GetParam()});
    runner.add_optimizer(make<Sgd>());
    runner.register_hook(make<AMPFP16OptimizerHook>(Config::from(parse_json(level.options))));
    const Parameter& parameter = runner.parameters().at("conv.weight");
    EXPECT_EQ(parameter.master.defined(), level.has_masters);
    EXPECT_EQ(parameter.weight().cpu().to(kFloat).equal(original), level.has_masters || level.weights == kFloat);

    const TensorMap data{{"inputs", at::randn({8, 2, 3, 3})}, {"targets", at::randn({8, 1})}};
    const std::string log = log_of([&] {
      runner.run(std::make_shared<DataLoader>(std::make_shared<TensorDataset>(data), LoaderOptions{.batch_size = 8}));
    });
    EXPECT_EQ(spy->conv->weight.scalar_type(), level.weights);
    EXPECT_EQ(spy->gradient, level.weights);
    EXPECT_EQ(spy->input, level.weights);
    EXPECT_EQ(spy->norm->weight.scalar_type(), level.batch_norm);
    EXPECT_EQ(spy->norm->running_var.scalar_type(), level.batch_norm);
    EXPECT_EQ(spy->activation, level.activations);
    EXPECT_EQ(spy->target, kFloat);
    EXPECT_EQ(spy->loss_type, kFloat);
    EXPECT_EQ(runner.last_update().loss_scale, level.scale);
    EXPECT_THAT(log,
                HasSubstr(level.activations == kFloat ? "Precision: fp32" : "Precision: " + runner.precision().level));
    EXPECT_EQ(runner.parameters().state_dict().at("norm.running_var").tensor().scalar_type(), kFloat);
  }
}

TEST_P(PrecisionLevels, AllTrainCloseToFp32) {
  const Strings common{device_option(), "optimizer.lr=0.02", "model.norm_cfg.type=BN1d",
                       "optimizer_config.update_interval=2"};
  const TensorMap exact = train(small_recipe(common));
  for (const char* level : {"O1", "O2", "O3"}) {
    Strings options = common;
    options.insert(options.end(), {concat("optimizer_config.opt_level=", level), "optimizer_config.loss_scale=128"});
    const double gap = distance(train(small_recipe(options), nullptr, {.mixed_precision = true}), exact);
    EXPECT_GT(gap, 1e-6) << level;
    EXPECT_LT(gap, 1e-2) << level;
  }
}

TEST(PrecisionOptions, ImpossibleCombinationsAreRefused) {
  const auto failure = [](const char* options) {
    return failure_of<ConfigError>([&] { make<AMPFP16OptimizerHook>(Config::from(parse_json(options))); });
  };
  EXPECT_THAT(failure(R"({"opt_level": "O1", "master_weights": false})"), Mentions("master_weights", "O2"));
  EXPECT_THAT(failure(R"({"keep_batchnorm_fp32": true})"), Mentions("keep_batchnorm_fp32", "O1"));
  EXPECT_THAT(failure(R"({"opt_level": "O0", "master_weights": true})"), Mentions("master_weights", "O0"));
  EXPECT_THAT(failure(R"({"opt_level": "02"})"), Mentions("opt_level", "\"O2\""));
  EXPECT_THAT(failure(R"({"dtype": "float8"})"), Mentions("dtype"));
  EXPECT_THAT(failure(R"({"loss_scale": 0})"), Mentions("loss_scale", "positive"));
  EXPECT_THAT(failure(R"({"loss_scale": {"growth_intervall": 5}})"), Mentions("did you mean \"growth_interval\""));
}

TEST(LossScaler, BacksOffGrowsAndStopsAtItsLimit) {
  LossScaler scaler(Config{{"init_scale", 8}, {"growth_interval", 2}}, 16);
  std::vector<double> scales;
  for (const bool overflowed : {false, true, false, false, false, false, false, false}) {
    scaler.update(overflowed);
    scales.push_back(scaler.scale());
  }
  EXPECT_THAT(scales, ElementsAre(8, 4, 4, 8, 8, 16, 16, 16));
}

/// The results and the gradients of a product, a convolution and attention.
TensorMap heavy_operators(at::ScalarType rounding, at::ScalarType type) {
  torch::manual_seed(0);
  TensorMap results;
  const auto record = [&](const std::string& name, const std::vector<std::vector<int64_t>>& shapes, const auto& op) {
    std::vector<at::Tensor> in;
    in.reserve(shapes.size());
    for (const auto& shape : shapes) in.push_back(at::randn(shape).to(rounding).to(type).requires_grad_());
    const at::Tensor out = op(in);
    out.backward(at::randn(out.sizes()).to(rounding).to(type));
    results.set(name, out.detach());
    for (size_t i = 0; i < in.size(); ++i) results.set(concat(name, i), in[i].grad());
  };
  record("linear", {{9, 300}, {7, 300}, {7}}, [](const auto& in) { return at::linear(in[0], in[1], in[2]); });
  record("matmul", {{2, 9, 300}, {2, 300, 5}}, [](const auto& in) { return at::matmul(in[0], in[1]); });
  record("conv", {{2, 8, 9, 9}, {4, 8, 3, 3}, {4}}, [](const auto& in) { return at::conv2d(in[0], in[1], in[2]); });
  record("attention", {{2, 2, 9, 16}, {2, 2, 9, 16}, {2, 2, 9, 16}},
         [](const auto& in) { return at::scaled_dot_product_attention(in[0], in[1], in[2]); });
  return results;
}

TEST(HalfEmulation, GivesTheFp32ResultRoundedOnce) {
  for (const at::ScalarType half : {kHalf, at::kBFloat16}) {
    const TensorMap exact = heavy_operators(half, kFloat);
    const std::shared_ptr<void> emulation = emulate_half_on_cpu();
    for (const auto& [name, result] : heavy_operators(half, half)) {
      EXPECT_EQ(result.scalar_type(), half) << name;
      // Attention's backward pass reads its own rounded output.
      const bool reads_output = name == "attention0" || name == "attention1";
      EXPECT_LE(distance({{name, result}}, {{name, exact.at(name).to(half)}}), reads_output ? 0.02 : 0) << name;
    }
    EXPECT_EQ(distance(heavy_operators(half, kFloat), exact), 0);
    EXPECT_THROW(at::mm(at::ones({2, 2}, half), at::ones({2, 2})), c10::Error);
  }
}

}  // namespace
}  // namespace hookline::test
