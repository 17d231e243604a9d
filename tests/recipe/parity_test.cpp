// The cases under tests/parity/ were trained by EasyCV 0.11.7's hooks by mmcv 1.7.1 and by mmengine 0.10.7.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

Config load_case(const std::string& name, const Strings& overrides) {
  Config config = Config::load(source_dir() / "tests/parity/cases" / (name + ".json"));
  config.override_with("work_dir=run");
  for (const std::string& assignment : overrides) config.override_with(assignment);
  return config;
}

Value expected_of(const std::string& name) {
  return parse_json(read_file(source_dir() / "tests/parity/expected" / (name + ".json")));
}

void expect_upstreams_weights(const Value& expected) {
  TensorMap wanted;
  TensorMap got;
  const Value saved = read_pth("run/" + expected.at("checkpoint").text());
  for (const auto& [name, numbers] : expected.at("state_dict").dict()) {
    std::vector<double> flat;
    for (const Value& number : numbers.list()) flat.push_back(number.real());
    wanted.set(name, at::tensor(flat));
    got.set(name, saved.at("state_dict").at(name).tensor());
  }
  EXPECT_LE(distance(got, wanted), expected.at("tolerance").real());
  if (!expected.get("loss_scale").is_null()) {
    EXPECT_EQ(saved.at("meta").at("fp16").at("loss_scaler").at("scale").real(), expected.at("loss_scale").real());
  }
}

using Parity = OnEachDevice;
ON_EACH_DEVICE(Parity);

TEST_P(Parity, EveryCaseGivesUpstreamsRatesLossesAndWeights) {
  const Strings cases = files_in(source_dir() / "tests/parity/cases", ".json");
  ASSERT_EQ(cases.size(), 22);
  for (const fs::path file : cases) {
    SCOPED_TRACE(file);
    fs::remove_all("run");
    const Value expected = expected_of(file.stem());
    const auto compare_iteration = [&](Runner& runner) {
      const Value& upstream = expected.at("iterations").list().at(runner.iter());
      EXPECT_NEAR(runner.current_lr().front(), upstream.at("lr").real(), 1e-12);
      const Value& loss = upstream.at("loss");
      if (loss.is_number() && std::isfinite(loss.real())) {
        EXPECT_NEAR(runner.loss(), loss.real(), 10 * expected.at("tolerance").real());
      }
    };
    train(load_case(file.stem(), {device_option()}),
          [&](Runner& runner) { runner.on(Event::after_train_iter, Priority::LOW, compare_iteration); },
          {.mixed_precision = !expected.at("args").list().empty()});
    expect_upstreams_weights(expected);
  }
}

TEST_P(Parity, AveragesPreciseBnClippingAndSamplersGiveUpstreamsWeights) {
  const List runs = parse_json(read_file(source_dir() / "tests/fixtures/runs.json")).list();
  ASSERT_EQ(runs.size(), 7);
  for (const Value& run : runs) {
    SCOPED_TRACE(to_json(run.at("config")));
    fs::remove_all("run");
    Config config = Config::from(run.at("config"));
    for (const std::string& option : Strings{device_option(), "work_dir=run"}) config.override_with(option);
    train(config);
    expect_upstreams_weights(
        Dict{{"checkpoint", "latest.pth"}, {"state_dict", run.at("state_dict")}, {"tolerance", 1e-5}});
  }
}

TEST_P(Parity, ARunThatAnotherTrainerBeganEndsOnUpstreamsWeights) {
  for (const auto& [file, name] : {std::pair{"mmcv/epoch_1.pth", "mmcv_paramwise"},
                                   {"mmcv/iter_12.pth", "mmcv_iter_cumulative"},
                                   {"easycv/epoch_1.pth", "easycv_lamb"},
                                   {"mmengine/iter_13.pth", "easycv_sgd_step"},
                                   {"mmengine/epoch_2.pth", "easycv_sgd_step"}}) {
    SCOPED_TRACE(file);
    fs::remove_all("run");
    Config config = load_case(name, {device_option(), "load_from=None"});
    config.set("resume_from", (source_dir() / "tests/fixtures" / file).string(), "test");
    train(config);
    expect_upstreams_weights(expected_of(name));
  }
}

TEST_P(Parity, ACheckpointOfEachFormatVersionResumes) {
  for (int64_t version = 1; version <= kCheckpointFormat; ++version) {
    Config config = load_case("easycv_amp_dynamic", {device_option(), "load_from=None"});
    config.set("resume_from", (source_dir() / concat("tests/fixtures/format_", version, ".pth")).string(), "test");
    train(config, nullptr, {.mixed_precision = true});
    expect_upstreams_weights(expected_of("easycv_amp_dynamic"));
  }
}

}  // namespace
}  // namespace hookline::test
