#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/optim/grouping.h>
#include <hookline/optim/sgd.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

namespace nn = torch::nn;

/// The model of tests/fixtures/record.py, with every kind of parameter that a rule can tell apart.
struct Zoo : Model {
  Zoo() {
    const auto backbone = register_module("backbone", std::make_shared<nn::Module>());
    backbone->register_parameter("pos_embed", at::zeros({1, 2, 4}));
    backbone->register_parameter("gamma", at::zeros({4}));
    backbone->register_module("patch_embed", nn::Conv2d(3, 4, 1));
    backbone->register_module("blocks",
                              nn::Sequential(nn::Conv2d(nn::Conv2dOptions(4, 4, 3).groups(4)), nn::BatchNorm2d(4)));
    backbone->register_module("norm", nn::LayerNorm(std::vector<int64_t>{4}));
    register_module("head", nn::Linear(4, 2));
  }

  Losses loss(const Batch& /*batch*/) override { return {}; }
  std::vector<std::string> no_weight_decay(const std::string& part) const override {
    return part == "backbone" ? Strings{"pos_embed"} : Strings{};
  }
};

/// Each parameter's rate and decay, for an optimizer with 1 for both.
TensorMap rates_and_decays(const Value& options) {
  Zoo model;
  ParameterTable table(model, at::kCPU, false);
  std::vector<Parameter*> parameters;
  for (Parameter& parameter : table) parameters.push_back(&parameter);
  const auto grouping = builtin_registries()->groupings.build(Config::from(options), "constructor");
  TensorMap found;
  for (const ParamGroup& group :
       grouping->split(parameters, make<Sgd>({{"lr", 1}, {"weight_decay", 1}})->defaults(), model)) {
    for (const ParamState& member : group.members) {
      found.set(member.parameter->name, at::tensor({group.lr(), group.number("weight_decay")}));
    }
  }
  return found;
}

using Groupings = Scratch;

TEST_F(Groupings, MatchTheirRecordedUpstreams) {
  const Value recorded = parse_json(read_file(source_dir() / "tests/fixtures/groupings.json"));
  ASSERT_EQ(recorded.list().size(), 6);
  for (const Value& entry : recorded.list()) {
    TensorMap wanted;
    for (const auto& [name, pair] : entry.at("groups").dict()) {
      wanted.set(name, at::tensor({pair.list()[0].real(), pair.list()[1].real()}));
    }
    EXPECT_LT(distance(rates_and_decays(entry.at("options")), wanted), 1e-12) << to_json(entry.at("options"));
  }
}

TEST_F(Groupings, DecayTheRateByTheModelsDepth) {
  std::vector<double> rates;
  train(small_recipe({"optimizer.lr=1e-3", "optimizer.paramwise_cfg.layer_decay_rate=0.5"}),
        [&](Runner& runner) { rates = runner.current_lr(); });
  EXPECT_THAT(rates, ElementsAre(2.5e-4, 2.5e-4, 5e-4, 5e-4, 1e-3, 1e-3));
}

TEST_F(Groupings, WarnOfKeysThatMatchNothingAndRefuseBadOnes) {
  EXPECT_THAT(log_of([] { train(small_recipe({"optimizer.paramwise_cfg.custom_keys.cls_token.decay_mult=0"})); }),
              HasSubstr("custom_keys.cls_token: matches no parameter"));
  const auto failure = [](const char* option) {
    return failure_of<ConfigError>([&] { train(small_recipe({option})); });
  };
  EXPECT_THAT(failure("optimizer.paramwise_options.bias.weight_decy=0"),
              Mentions("bias.weight_decy", "\"weight_decay\""));
  EXPECT_THAT(failure("optimizer.paramwise_options.(bias.lr_mult=2"), Mentions("(bias", "not a regular expression"));
  EXPECT_THAT(failure("optimizer.paramwise_cfg.bias_lr_mul=2"), Mentions("did you mean \"bias_lr_mult\""));
}

}  // namespace
}  // namespace hookline::test
