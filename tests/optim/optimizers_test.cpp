#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/optim/updater.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

/// Runs an optimizer over a list of gradient lists, in which null is no gradient.
Value run_steps(const Value& options, const Value& start, const Value& steps, torch::Device device) {
  std::vector<at::Tensor> values;
  for (const Value& value : start.list()) values.push_back(value.tensor());
  LooseParameters model(values);
  ParameterTable table(model, device, false);
  const auto optimizer = builtin_registries()->optimizers.build(Config::from(options));
  optimizer->adopt(table);
  Updater updater;
  for (const Value& gradients : steps.list()) {
    optimizer->zero_grad();
    for (Parameter& parameter : table) {
      if (!gradients.list()[parameter.index].is_null()) parameter.set_grad(gradients.list()[parameter.index].tensor());
    }
    updater.update({optimizer.get()}, {});
  }
  return Dict{{"options", options}, {"weights", table.state_dict()}, {"optimizer", optimizer->state_dict()}};
}

using Optimizers = OnEachDevice;
ON_EACH_DEVICE(Optimizers);

TEST_P(Optimizers, MatchPyTorchWhichCanContinueFromTheirState) {
  const Value cases = parse_json(R"([
    {"type": "SGD", "lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1},
    {"type": "SGD", "lr": 0.1, "momentum": 0.9, "nesterov": true, "maximize": true},
    {"type": "SGD", "fused": false, "momentum": 0.5, "dampening": 0.5},
    {"type": "Adam"},
    {"type": "Adam", "lr": 0.1, "betas": [0.5, 0.6], "eps": 0.01, "weight_decay": 0.1, "amsgrad": true, "maximize": true},
    {"type": "Adam", "lr": 0.1, "weight_decay": 0.1, "decoupled_weight_decay": true},
    {"type": "AdamW", "lr": 0.1},
    {"type": "AdamW", "lr": 0.1, "weight_decay": 0.3, "betas": [0.5, 0.6], "amsgrad": true, "fused": false},
    {"type": "RMSprop"},
    {"type": "RMSprop", "alpha": 0.8, "eps": 0.01, "momentum": 0.7, "centered": true, "weight_decay": 0.1, "maximize": true},
    {"type": "Adagrad"}, {"type": "Adadelta"}, {"type": "Adamax"}, {"type": "NAdam"}, {"type": "RAdam"},
    {"type": "ASGD"}, {"type": "Rprop"},
    {"type": "Adagrad", "lr": 0.1, "lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 0.01},
    {"type": "Adadelta", "lr": 0.5, "rho": 0.5, "eps": 0.01, "weight_decay": 0.1, "maximize": true},
    {"type": "Adamax", "lr": 0.1, "betas": [0.5, 0.6], "eps": 0.01, "weight_decay": 0.1},
    {"type": "NAdam", "lr": 0.1, "momentum_decay": 0.5, "weight_decay": 0.1, "decoupled_weight_decay": true},
    {"type": "RAdam", "lr": 0.1, "betas": [0.5, 0.9], "eps": 0.01, "weight_decay": 0.1},
    {"type": "ASGD", "lr": 0.1, "lambd": 0.2, "alpha": 0.5, "t0": 2, "weight_decay": 0.1},
    {"type": "Rprop", "lr": 0.1, "etas": [0.3, 1.5], "step_sizes": [0.02, 0.2], "maximize": true}
  ])");
  torch::manual_seed(0);
  const auto random = [] { return List{at::randn({3, 5}), at::randn({7})}; };
  const Value start = random();
  const Value steps =
      List{Value(List{at::randn({3, 5}), nullptr}), random(), random(), random(), random(), random(), random()};
  List results;
  for (const Value& options : cases.list()) results.push_back(run_steps(options, start, steps, device()));
  write_pth("ours.pth", Dict{{"start", start}, {"steps", steps}, {"results", results}});
  EXPECT_TRUE(python_succeeds(R"(
ours = torch.load("ours.pth")
def make(values, options):
    options = dict(options)
    parameters = [torch.nn.Parameter(value.clone()) for value in values]
    return parameters, getattr(torch.optim, options.pop("type"))(parameters, **options)
def step(parameters, optimizer, gradients):
    for parameter, gradient in zip(parameters, gradients):
        parameter.grad = gradient
    optimizer.step()
for result in ours["results"]:
    straight = make(ours["start"], result["options"])
    for gradients in ours["steps"]:
        step(*straight, gradients)
    continued = make(result["weights"].values(), result["options"])
    torch.testing.assert_close(continued[0], straight[0], atol=2e-6, rtol=0, msg=str(result["options"]))
    continued[1].load_state_dict(result["optimizer"])
    for run in straight, continued:
        step(*run, ours["steps"][1])
    torch.testing.assert_close(continued[0], straight[0], atol=2e-6, rtol=0, msg=str(result["options"]))
)"));
}

TEST_P(Optimizers, LarsAndLambMatchTheirRecordedUpstreams) {
  const Value recorded = read_pth(source_dir() / "tests/fixtures/lars_and_lamb.pth");
  ASSERT_EQ(recorded.at("results").list().size(), 7);
  for (const Value& result : recorded.at("results").list()) {
    const Value ours = run_steps(result.at("options"), recorded.at("start"), recorded.at("steps"), device());
    EXPECT_LT(distance(tensors_in(ours.at("weights")), tensors_in(result.at("weights"))), 2e-6)
        << to_json(result.at("options"));
  }
}

TEST(OptimizerOptions, AreChecked) {
  const auto failure = [](const char* options) {
    return failure_of<ConfigError>([&] { builtin_registries()->optimizers.build(Config::from(parse_json(options))); });
  };
  EXPECT_THAT(failure(R"({"type": "SGD", "lr": -1})"), Mentions("lr", "negative"));
  EXPECT_THAT(failure(R"({"type": "SGD", "nesterov": true})"), Mentions("nesterov", "momentum"));
  EXPECT_THAT(failure(R"({"type": "Adam", "betas": [0.9, 1]})"), Mentions("betas", "below 1"));
  EXPECT_THAT(failure(R"({"type": "Adam", "momentum": 0.9})"), Mentions("momentum", "unknown option of Adam"));
  EXPECT_THAT(failure(R"({"type": "LARS"})"), Mentions("lr", "required"));
}

}  // namespace
}  // namespace hookline::test
