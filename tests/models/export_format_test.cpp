#include <hookline/core/json.h>
#include <hookline/models/exported/export.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using ExportFormat = Scratch;

// tests/fixtures/record_export.py has written each file with the exporter of its time.
TEST_F(ExportFormat, AnExportOfEachVersionTrainsAsItsModuleDidInPyTorch) {
  for (int64_t version = 1; version <= kExportFormat; ++version) {
    const std::string file = source_dir() / concat("tests/fixtures/format_", version, ".pt2");
    const Value expected = parse_json(read_file(file + ".json"));
    Config config = small_recipe({"runner.max_epochs=1", "evaluation.metric=[]"});
    config.set("model", Dict{{"type", "ExportedModel"}, {"file", file}}, "exp.json");
    config.set("data.val", config.peek().at("data").at("train"), "exp.json");
    Scalars scores;
    const TensorMap weights = train(config, [&](Runner& runner) {
      runner.on(Event::after_run, Priority::NORMAL, [&](Runner& ended) { scores = ended.metrics(); });
    });
    for (const auto& [name, numbers] : expected.at("weights").dict()) {
      const at::Tensor actual = weights.at(name).flatten();
      ASSERT_EQ(actual.numel(), numbers.list().size()) << name;
      for (int64_t i = 0; i < actual.numel(); ++i)
        EXPECT_NEAR(actual[i].item<double>(), numbers.list()[i].real(), 1e-5) << name;
    }
    EXPECT_NEAR(scores.at("loss"), expected.at("val_loss").real(), 1e-5);
  }
}

}  // namespace
}  // namespace hookline::test
