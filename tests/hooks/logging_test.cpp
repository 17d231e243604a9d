#include <hookline/core/json.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Logging = Scratch;
constexpr const char* kVal = R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})";

List json_log_of(const Strings& options, const Prepare& prepare = nullptr) {
  fs::remove_all("run");
  train(small_recipe(options), prepare);
  List records;
  for (const std::string& line : split(read_file("run/" + files_in("run", ".log.json").at(0)), '\n')) {
    if (contains(line, "\"mode\"")) records.push_back(parse_json(line));
  }
  return records;
}

Strings positions(const List& records) {
  Strings found;
  for (const Value& record : records) {
    found.push_back(
        concat(record.at("mode").text(), ' ', record.at("epoch").integer(), ' ', record.at("iter").integer()));
  }
  return found;
}

TEST_F(Logging, WritesMmcvsRecordsWithAveragesOfTheInterval) {
  const List records = json_log_of({kVal, "runner.max_epochs=2", "log_config.interval=4"}, [](Runner& runner) {
    runner.on(Event::before_train_iter, 50,
              [](Runner& now) { now.log_scalar("count", static_cast<double>(now.iter())); });
  });
  EXPECT_THAT(positions(records),
              ElementsAre("train 1 4", "train 1 8", "val 1 10", "train 2 4", "train 2 8", "val 2 10"));
  EXPECT_THAT(records[3].dict().keys(), testing::UnorderedElementsAre("mode", "epoch", "iter", "lr", "count",
                                                                      "data_time", "loss", "time", "grad_norm"));
  EXPECT_EQ(records[3].at("count").real(), 11.5);
  EXPECT_THAT(records[2].dict().keys(), ElementsAre("mode", "epoch", "iter", "lr", "accuracy_top-1", "accuracy_top-5"));
}

TEST_F(Logging, CountsIterationsInTheIterationLoopAndLogsTrainingBeforeItsEvaluation) {
  EXPECT_THAT(
      positions(json_log_of({kVal, R"(runner={"type": "IterBasedRunner", "max_iters": 14})", "log_config.interval=6",
                             "log_config.ignore_last=false", "evaluation.interval=12"})),
      ElementsAre("train 1 6", "train 2 12", "val 2 12", "train 2 14"));
}

TEST_F(Logging, AValPhaseLogsItsLoss) {
  const List records = json_log_of({kVal, "workflow=[[train,2],[val,1]]", "evaluation.interval=9"});
  EXPECT_THAT(positions(records), ElementsAre("val 2 10", "val 3 10"));
  EXPECT_LT(records[1].at("loss").real(), records[0].at("loss").real());
}

TEST_F(Logging, TextStaysText) {
  const std::string name = "a\"\x1B[2J{}%s";
  List records;
  const std::string log = log_of([&] {
    records = json_log_of({"log_config.interval=10"}, [&](Runner& runner) {
      runner.on(Event::after_train_iter, 50, [&](Runner& now) { now.log_scalar(name, 1); });
    });
  });
  EXPECT_EQ(records.at(0).at(name).real(), 1);
  EXPECT_THAT(log, HasSubstr("a\"\\x1b[2J{}%s: 1.0000"));
}

TEST(LogBuffer, WeighsAveragesAndKeepsEachReadersApart) {
  LogBuffer buffer;
  const auto often = buffer.open_window();
  const auto rarely = buffer.open_window();
  buffer.update("loss", 1, 3);
  EXPECT_EQ(often->take().at("loss"), 1);
  buffer.update("loss", 4, 1);
  buffer.add_to_last("loss", 1);
  buffer.set("scale", 8);
  buffer.set("scale", 4);
  EXPECT_EQ(often->take().at("loss"), 5);
  EXPECT_THAT(rarely->take(), ElementsAre(testing::Pair("loss", 2), testing::Pair("scale", 4)));
  EXPECT_TRUE(rarely->take().empty());
}

}  // namespace
}  // namespace hookline::test
