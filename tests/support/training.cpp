#include <hookline/tests/support/training.h>

#include <hookline/core/json.h>
#include <hookline/recipe/registries.h>

namespace hookline::test {

bool has_gpu() { return contains(describe_build(), "CUDA") && torch::cuda::is_available(); }

void OnEachDevice::SetUp() {
  if (GetParam() == "cuda" && !has_gpu()) GTEST_SKIP() << "no GPU";
}

Config small_recipe(const Strings& overrides) {
  Config config = Config::from(parse_json(R"({
    "model": {"type": "MLP", "dims": [6, 8, 8, 3], "act_cfg": {"type": "Tanh"}},
    "data": {
      "samples_per_gpu": 8,
      "shuffle": false,
      "train": {"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"}
    },
    "optimizer": {"type": "SGD", "lr": 0.1, "momentum": 0.9, "weight_decay": 0.01},
    "runner": {"type": "EpochBasedRunner", "max_epochs": 3},
    "seed": 1, "device": "cpu", "work_dir": "run"
  })"),
                               "exp.json");
  for (const std::string& assignment : overrides) config.override_with(assignment);
  return config;
}

void write_small_recipe(const Strings& overrides) { write_file("exp.json", to_json(small_recipe(overrides).peek())); }

TensorMap train(const Config& config, const Prepare& prepare, const RecipeOptions& options) {
  const auto registries = builtin_registries();
  TensorMap weights;
  Recipe(config, *registries, options).train([&](Runner& runner) {
    runner.on(Event::after_run, Priority::LOWEST, [&](Runner& ended) { weights = copy_weights(ended); });
    if (prepare) prepare(runner);
  });
  return weights;
}

TensorMap tensors_in(const Value& dict) {
  TensorMap tensors;
  for (const auto& [name, value] : dict.dict()) tensors.set(name, value.tensor().detach().cpu().clone());
  return tensors;
}

TensorMap copy_weights(Runner& runner) { return tensors_in(runner.parameters().state_dict()); }

double distance(const TensorMap& a, const TensorMap& b) {
  if (a.empty() || a.size() != b.size()) throw Error(concat("cannot compare ", a.size(), " tensors with ", b.size()));
  double largest = 0;
  for (const auto& [name, tensor] : a) {
    if (tensor.numel() == 0) continue;
    const at::Tensor gaps = tensor.to(at::kDouble).flatten() - b.at(name).to(at::kDouble).flatten();
    largest = std::max(largest, gaps.abs().nan_to_num(INFINITY, INFINITY).max().item<double>());
  }
  return largest;
}

LooseParameters::LooseParameters(const std::vector<at::Tensor>& values) {
  for (size_t i = 0; i < values.size(); ++i) register_parameter(concat("p", i), values[i].clone());
}

Losses LooseParameters::loss(const Batch& /*batch*/) {
  Losses losses;
  for (const auto& item : named_parameters()) losses.set("loss_" + item.key(), item.value().sum());
  return losses;
}

}  // namespace hookline::test
