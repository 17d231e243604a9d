#include <random>

#include <c10/core/Allocator.h>

#include <hookline/optim/precision.h>
#include <hookline/optim/updater.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

/// Parameters, an optimizer and an updater, without a runner.
struct Rig {
  Rig(const std::vector<at::Tensor>& values, const Dict& options, const std::string& level, const std::string& dtype,
      torch::Device device)
      : model(values),
        table(model, device, false),
        optimizer(builtin_registries()->optimizers.build(Config::from(options))) {
    if (level != "O0") table.apply(Precision::from({{"opt_level", level}, {"dtype", dtype}}));
    optimizer->adopt(table);
  }

  void set_gradients(const std::vector<at::Tensor>& gradients) {
    for (Parameter& parameter : table) {
      parameter.clear_grad();
      if (gradients[parameter.index].defined())
        parameter.value.mutable_grad() = at::empty_like(parameter.value).copy_(gradients[parameter.index]);
    }
  }

  UpdateResult update(const std::vector<at::Tensor>& gradients, const UpdateRequest& request = {}) {
    set_gradients(gradients);
    return updater.update({optimizer.get()}, request);
  }

  TensorMap state() {
    TensorMap all = tensors_in(table.state_dict());
    const Value saved = optimizer->state_dict();
    for (const auto& [id, member] : saved.at("state").dict()) {
      for (const auto& [name, tensor] : tensors_in(member)) all.set(id + name, tensor);
    }
    return all;
  }

  LooseParameters model;
  ParameterTable table;
  std::shared_ptr<Optimizer> optimizer;
  Updater updater;
};

const std::vector<Dict>& optimizers() {
  static const std::vector<Dict> all{
      {{"type", "SGD"}, {"lr", 0.1}},
      {{"type", "SGD"}, {"lr", 0.1}, {"momentum", 0.9}, {"dampening", 0.3}, {"weight_decay", 0.01}},
      {{"type", "SGD"}, {"lr", 0.1}, {"momentum", 0.9}, {"nesterov", true}, {"maximize", true}},
      {{"type", "Adam"}, {"lr", 0.01}, {"weight_decay", 0.01}, {"eps", 1e-4}},
      {{"type", "Adam"}, {"lr", 0.01}, {"amsgrad", true}, {"betas", List{0.8, 0.7}}},
      {{"type", "AdamW"}, {"lr", 0.01}, {"weight_decay", 0.3}}};
  return all;
}

Dict unfused(Dict options) {
  options.set("fused", false);
  return options;
}

/// Empty, tiny, around every vector width and block size, across chunks, and channels-last.
std::vector<at::Tensor> awkward_tensors() {
  std::vector<at::Tensor> tensors{at::randn({}), at::randn({4, 3, 2, 5}).contiguous(at::MemoryFormat::ChannelsLast)};
  for (const int64_t size : {0, 1, 7, 17, 255, 257, 0, 8193, 131'073, 0}) tensors.push_back(at::randn({size}));
  return tensors;
}

std::vector<at::Tensor> random_like(const std::vector<at::Tensor>& tensors, double scale = 1) {
  std::vector<at::Tensor> random;
  random.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) random.push_back(at::randn_like(tensor) * scale);
  return random;
}

using FusedUpdate = OnEachDevice;
ON_EACH_DEVICE(FusedUpdate);

TEST_P(FusedUpdate, AgreesWithThePlainUpdate) {
  torch::manual_seed(0);
  std::mt19937 random(0);
  for (const Dict& options : optimizers()) {
    for (const auto& [level, dtype] : {std::pair{"O0", ""}, {"O2", "float16"}, {"O2", "bfloat16"}}) {
      SCOPED_TRACE(concat(options.at("type").text(), ' ', level, ' ', dtype));
      const std::vector<at::Tensor> values = awkward_tensors();
      Rig fused(values, options, level, dtype, device());
      Rig plain(values, unfused(options), level, dtype, device());
      for (int step = 0; step < 4; ++step) {
        UpdateRequest request{.loss_scale = 128};
        if (step % 2 == 1) request.clip = GradClip{100};
        for (size_t i = 0; i < values.size(); ++i) request.multipliers.push_back(random() % 2 == 0 ? 1 : 0.3);
        std::vector<at::Tensor> gradients = random_like(values, 128);
        gradients.back() = gradients[random() % 7] = at::Tensor();
        gradients[9][5] = 1e-41;  // A denormal.
        const UpdateResult got = fused.update(gradients, request);
        const UpdateResult wanted = plain.update(gradients, request);
        ASSERT_TRUE(got.is_fused && got.is_applied && !wanted.is_fused);
        EXPECT_NEAR(got.grad_norm, wanted.grad_norm, 1e-5 * wanted.grad_norm);
      }
      EXPECT_LT(distance(fused.state(), plain.state()), 1e-5);
      for (const Parameter& parameter : fused.table)
        EXPECT_TRUE(parameter.value.equal(parameter.weight().to(parameter.value.scalar_type())));
    }
  }
}

TEST_P(FusedUpdate, WithoutMastersRoundsAsThePlainUpdateDoes) {
  torch::manual_seed(1);
  for (const char* dtype : {"float16", "bfloat16"}) {
    // With a rate that is a power of two, both compute the same fp32 value, so they must round it to the same half.
    const Dict options{{"type", "SGD"}, {"lr", 0.125}};
    const std::vector<at::Tensor> values = awkward_tensors();
    const std::vector<at::Tensor> gradients = random_like(values);
    Rig fused(values, options, "O3", dtype, device());
    Rig plain(values, unfused(options), "O3", dtype, device());
    const TensorMap before = tensors_in(fused.table.state_dict());
    ASSERT_TRUE(fused.update(gradients).is_fused);
    plain.update(gradients);
    EXPECT_EQ(distance(fused.state(), plain.state()), 0);
    EXPECT_GT(distance(tensors_in(fused.table.state_dict()), before), 0.1);
  }
}

TEST_P(FusedUpdate, OneNonFiniteElementAnywhereChangesNothing) {
  torch::manual_seed(2);
  std::mt19937 random(2);
  const std::vector<at::Tensor> values = awkward_tensors();
  for (const Dict& options : {optimizers().back(), unfused(optimizers().back())}) {
    for (const char* level : {"O0", "O2"}) {
      Rig rig(values, options, level, "float16", device());
      rig.update(random_like(values));
      const TensorMap before = rig.state();
      for (int trial = 0; trial < 24; ++trial) {
        std::vector<at::Tensor> gradients = random_like(values);
        const at::Tensor& victim = gradients[std::array{3, 4, 5, 6, 7, 9, 10, 10}.at(trial % 8)];
        const auto place = trial < 8 ? -1 : static_cast<int64_t>(random() % victim.numel());
        victim[place] = std::array<float, 3>{NAN, INFINITY, -INFINITY}.at(trial % 3);
        EXPECT_FALSE(
            rig.update(gradients, {.clip = trial % 2 == 0 ? std::optional(GradClip{1}) : std::nullopt}).is_applied);
      }
      EXPECT_EQ(distance(rig.state(), before), 0);
    }
  }
}

TEST_P(FusedUpdate, AHugeButFiniteGradientIsClippedAndNotSkipped) {
  for (const Dict& options : {optimizers().front(), unfused(optimizers().front())}) {
    Rig rig({at::zeros({4})}, options, "O0", "", device());
    EXPECT_TRUE(rig.update({at::full({4}, 1e30)}, {.clip = GradClip{2}}).is_applied);
    EXPECT_NEAR(rig.state().at("p0")[0].item<double>(), -0.1, 1e-6);
  }
}

TEST_P(FusedUpdate, GivesTheSameBitsForAnyThreadCountAndWhenGradientsAreWatched) {
  torch::manual_seed(3);
  const std::vector<at::Tensor> values{at::randn({700'001}), at::randn({5}), at::randn({300'000})};
  const std::vector<at::Tensor> gradients = random_like(values, 1000);
  const auto result_with = [&](int threads, bool is_watched) {
    const int usual = at::get_num_threads();
    at::set_num_threads(threads);
    Rig rig(values, optimizers().back(), "O2", "float16", device());
    UpdateRequest request{.loss_scale = 1000, .multipliers = {0.7, 1, 3}, .clip = GradClip{1}};
    if (is_watched) request.on_gradients = [] {};
    const double norm = rig.update(gradients, request).grad_norm;
    at::set_num_threads(usual);
    TensorMap state = rig.state();
    state.set("norm", at::scalar_tensor(norm, at::kDouble));
    return state;
  };
  const TensorMap reference = result_with(1, false);
  for (const int threads : {2, 3, 7}) EXPECT_EQ(distance(result_with(threads, false), reference), 0) << threads;
  EXPECT_EQ(distance(result_with(2, true), reference), 0);
}

TEST_P(FusedUpdate, AllocatesNothingOfParameterSize) {
  struct Largest : c10::MemoryReportingInfoBase {
    void reportMemoryUsage(void* /*data*/, int64_t size, size_t /*total*/, size_t /*reserved*/,
                           c10::Device /*device*/) override {
      bytes = std::max(bytes, size);
    }
    bool memoryProfilingEnabled() const override { return true; }
    int64_t bytes = 0;
  };
  const auto largest_allocation = [](const Dict& options) {
    const std::vector<at::Tensor> values{at::randn({100'000})};
    Rig rig(values, options, "O2", "float16", device());
    rig.update(random_like(values));
    rig.set_gradients(random_like(values));
    const auto largest = std::make_shared<Largest>();
    const c10::DebugInfoGuard watching(c10::DebugInfoKind::PROFILER_STATE, largest);
    rig.updater.update({rig.optimizer.get()}, {.loss_scale = 2, .clip = GradClip{1}});
    return largest->bytes;
  };
  EXPECT_EQ(largest_allocation(optimizers().back()), 0);
  EXPECT_GE(largest_allocation(unfused(optimizers().back())), 400'000);
}

TEST_P(FusedUpdate, FallsBackForAnotherNormLayoutOrType) {
  const at::Tensor gradient = at::tensor({3.0F, -4.0F, 0.0F, 1.0F}).view({2, 2});
  for (const auto& [norm_type, norm] : {std::pair<double, double>{1, 8}, {INFINITY, 4}, {3, std::cbrt(92.0)}}) {
    Rig rig({at::zeros({2, 2})}, optimizers().front(), "O0", "", device());
    EXPECT_NEAR(rig.update({gradient}, {.clip = GradClip{1, norm_type}}).grad_norm, norm, 1e-5);
    EXPECT_LT(distance(tensors_in(rig.table.state_dict()), {{"p0", gradient * (-0.1 / norm)}}), 1e-6);
  }
  for (const at::ScalarType type : {at::kFloat, at::kDouble}) {
    Rig rig({at::zeros({2, 2}, type)}, optimizers().front(), "O0", "", device());
    rig.table.at("p0").value.mutable_grad() = gradient.to(device(), type).t();
    EXPECT_FALSE(rig.updater.update({rig.optimizer.get()}, {}).is_fused);
    EXPECT_LT(distance(tensors_in(rig.table.state_dict()), {{"p0", gradient.t() * -0.1}}), 1e-6);
  }
}

}  // namespace
}  // namespace hookline::test
