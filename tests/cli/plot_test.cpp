#include <hookline/tools/cli/plot.h>

#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Plot = Scratch;

// As mmcv writes it, from a run that diverged and was killed.
constexpr const char* kLog = R"({"env_info": "x", "seed": 0}
{"mode": "train", "epoch": 1, "iter": 50, "lr": 0.1, "memory": 9, "loss": 2.0, "<b>&": 1, "time": 0.1}
{"mode": "train", "epoch": 1, "iter": 100, "lr": 0.1, "memory": 9, "loss": 1.0, "time": 0.1}
{"mode": "val", "epoch": 1, "iter": 7, "lr": 0.1, "accuracy_top-1": 50.0}
{"mode": "train", "epoch": 2, "iter": 50, "lr": 0.1, "memory": 9, "loss": NaN, "time": 0.1}
{"mode": "train", "epoch": 2, "iter": 100, "lr": 0.1, "memory": 9, "loss": 0.0, "time": 0.1}
{"mode": "train", "epoch": 3, "it)";

TEST_F(Plot, DrawsOursAndMmcvsAsValidSvgWithGapsAndEscapedNames) {
  train(small_recipe({"log_config.interval=5"}));
  write_file("a<b.log.json", kLog);
  const Finished drawn =
      run_hookline({"plot", "a<b.log.json", "run/" + files_in("run", ".log.json").at(0), "-o", "out.svg"});
  ASSERT_EQ(drawn.status, 0) << drawn.err;
  EXPECT_THAT(drawn.err, HasSubstr("1 lines are not JSON"));
  EXPECT_TRUE(python_succeeds(R"(
from xml.etree import ElementTree
root = ElementTree.parse("out.svg").getroot()
panels = {panel[0].text: [p.get("d") for p in panel.findall("{*}path") if p.get("fill") == "none"] for panel in root.findall("{*}g")}
assert list(panels) == ["lr", "loss", "<b>&", "val accuracy_top-1", "grad_norm"], panels
theirs, ours = panels["loss"]
assert theirs.count("M") == 2 and theirs.endswith("M455.0 255.0") and ours.count("L") == 5, panels
assert panels["val accuracy_top-1"][0].startswith("M455.0")
assert root.find("{*}text").text == "a<b.log.json"
)"));
}

TEST_F(Plot, PassesOverARunThatStoppedBeforeItsFirstLine) {
  write_file("a.log.json", kLog);
  write_file("early.log.json", "{\"seed\": 0}\n");
  const std::string log = log_of([] { plot_logs({"early.log.json", "a.log.json"}, {"loss"}, "o.svg"); });
  EXPECT_THAT(log, HasSubstr("early.log.json: has no records"));
  EXPECT_THAT(read_file("o.svg"), HasSubstr(">loss<"));
  EXPECT_THAT(failure_of<ConfigError>([] { plot_logs({"early.log.json"}, {}, "o.svg"); }),
              HasSubstr("nothing to plot"));
}

TEST_F(Plot, RefusesWhatIsNoLogAndKeepsTheLogs) {
  write_file("a.log.json", kLog);
  write_file("text.log", "2026 - INFO - hello\n");
  EXPECT_THAT(failure_of<ConfigError>([] { plot_logs({"text.log"}, {}, "o.svg"); }),
              HasSubstr("text.log: has no records"));
  EXPECT_THAT(failure_of<ConfigError>([] { plot_logs({"a.log.json"}, {"los"}, "o.svg"); }),
              HasSubstr("did you mean \"loss\""));
  EXPECT_THAT(failure_of<ConfigError>([] { plot_logs({"a.log.json"}, {}, "a.log.json"); }), HasSubstr("overwritten"));
  EXPECT_EQ(read_file("a.log.json"), kLog);
}

}  // namespace
}  // namespace hookline::test
