#include <hookline/core/json.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

using HtmlReport = Scratch;
using FindLr = Scratch;

std::string report_of(Strings words) {
  words.insert(words.begin(), "report");
  const Finished run = run_hookline(words);
  EXPECT_EQ(run.status, 0) << run.err;
  return read_file("report.html");
}

TEST_F(HtmlReport, ComparesRunsAndMarksSkippedUpdates) {
  write_small_recipe({"log_config.interval=5"});
  ASSERT_EQ(run_hookline({"train", "exp.json", "--work-dir", "plain"}).status, 0);
  EXPECT_THAT(report_of({"plain"}), AllOf(Mentions(">loss<", ">lr<", ">grad_norm<", "waiting for data", "finished"),
                                          Not(HasSubstr("class='marks'")), Not(HasSubstr("Settings"))));
  ASSERT_EQ(run_hookline({"train", "exp.json", "--work-dir", "amp", "--amp", "--cfg-options",
                          "data.train.inputs=data/x_nan.npy"})
                .status,
            0);
  EXPECT_THAT(
      report_of({"plain", "amp"}),
      AllOf(Mentions(">loss_scale<", "class='marks'", "<th>data.train.inputs</th>"), Not(HasSubstr("<th>model."))));
  EXPECT_THAT(run_hookline({"report", "data"}).err, Mentions("data: has no .log.json", "work folder"));
  EXPECT_THAT(run_hookline({"report", "plain", "-o", "exp.json"}).err, HasSubstr("ends in .html"));
}

TEST_F(HtmlReport, JoinsTheLogsOfTheFoldersLastRun) {
  const auto log = [](int start, int iter, int loss) {
    return concat(R"({"by_epoch": false, "start_iter": )", start, "}\n", R"({"mode": "train", "epoch": 1, "iter": )",
                  iter, R"(, "loss": 1})", '\n', R"({"mode": "val", "epoch": 1, "iter": )", iter, R"(, "acc": )", loss,
                  "}\n");
  };
  write_file("run/1.log.json", log(0, 5, 99));
  write_file("run/2.log.json", log(0, 10, 70));
  write_file("run/3.log.json", log(10, 20, 60));
  EXPECT_THAT(report_of({"run"}), HasSubstr("<th>val acc</th><td>60 <small>best 70 at iteration 10<"));
}

TEST_F(HtmlReport, ShowsMistakesAndKeepsNamesAsText) {
  write_class_folders("train", {"<script>alert(1)<", "a&'b"}, 4, 8);
  write_class_folders("val", {"<script>alert(1)<", "a&'b"}, 3, 8);
  fs::rename("val/a&'b/0.ppm", "val/<script>alert(1)</<img src=x onerror=y>.ppm");
  const auto loader = [](const char* folder) {
    return concat(R"({"batch_size": 4, "dataset": {"type": "CustomDataset", "data_prefix": ")", folder,
                  R"(", "pipeline": [{"type": "PackInputs"}]}})");
  };
  write_file(
      "exp.json",
      concat(
          R"({"seed": 0, "work_dir": "<b>run", "train_cfg": {"max_epochs": 15}, "val_evaluator": {"type": "Accuracy"},
      "model": {"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
                "backbone": {"type": "ResNet", "depth": 10, "stem_channels": 8, "base_channels": 8, "num_stages": 1},
                "head": {"type": "LinearClsHead", "in_channels": 8, "num_classes": 2}},
      "optim_wrapper": {"optimizer": {"type": "Adam", "lr": 0.01}}, "train_dataloader": )",
          loader("train"), R"(, "val_dataloader": )", loader("val"), "}"));
  ASSERT_EQ(run_hookline({"train", "exp.json"}).status, 0);
  EXPECT_THAT(report_of({"<b>run", "--checkpoint", "<b>run/latest.pth"}), HasSubstr("83.3% of 6 samples"));
  EXPECT_TRUE(python_succeeds(R"py(
import base64, html.parser, io
from PIL import Image
tags, texts = [], []
class Page(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes): tags.append((tag, dict(attributes)))
    def handle_data(self, text): texts.append(text)
Page().feed(open("report.html").read())
assert not {tag for tag, _ in tags} & {"script", "link", "a"}
assert {"<script>alert(1)<", "a&'b", "<b>run", "val/<script>alert(1)</<img src=x onerror=y>.ppm"} <= set(texts)
[source] = [attributes["src"] for tag, attributes in tags if "src" in attributes]
shown = Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))
assert shown.tobytes() == Image.open("val/<script>alert(1)</<img src=x onerror=y>.ppm").tobytes()

import torch
saved = torch.load("<b>run/latest.pth")
saved["state_dict"]["head.fc.bias"][0] = torch.nan
torch.save({"state_dict": saved["state_dict"]}, "diverged.pth")
)py"));
  EXPECT_THAT(run_hookline({"report", "<b>run", "--checkpoint", "diverged.pth"}).err, Mentions("diverged.pth", "NaN"));
}

TEST_F(FindLr, SuggestsARateThatTrainsAndLeavesTheWorkFolderAlone) {
  write_small_recipe({"optimizer_config.update_interval=2", "auto_resume=true", "checkpoint_config.interval=1"});
  ASSERT_EQ(run_hookline({"train", "exp.json"}).status, 0);
  const Strings before = files_in("run", "");
  const std::string results = read_file("run/results.json");
  const Finished swept = run_hookline({"find-lr", "exp.json", "--max-lr", "1000"});
  ASSERT_EQ(swept.status, 0) << swept.err;
  EXPECT_EQ(files_in("run", ""), before);
  EXPECT_EQ(read_file("run/results.json"), results);
  EXPECT_THAT(read_file("find_lr.svg"), Mentions("learning rate", "class='marks'"));

  const auto loss_at = [](double rate) {
    double loss = 0;
    train(small_recipe({concat("optimizer.lr=", rate), "optimizer_config.update_interval=2"}), [&](Runner& runner) {
      runner.on(Event::after_train_iter, Priority::LOWEST,
                [&](Runner& now) { loss += now.epoch() == 2 ? now.loss() : 0; });
    });
    return loss;
  };
  const double rate = std::stod(swept.out.substr(swept.out.find(':') + 1));
  for (const double factor : {0.01, 100.0}) EXPECT_LT(loss_at(rate), loss_at(rate * factor)) << rate;
  EXPECT_THAT(run_hookline({"find-lr", "exp.json", "--max-lr", "1e-6"}).err,
              Mentions("does not fall", "higher --max-lr"));
  EXPECT_EQ(run_hookline({"find-lr", "exp.json", "--min-lr", "0"}).status, 2);
}

}  // namespace
}  // namespace hookline::test
