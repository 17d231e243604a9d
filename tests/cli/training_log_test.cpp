// Where the records of a resumed run stand in a plot.

#include <hookline/tools/cli/training_log.h>

#include <hookline/tests/support/training.h>
#include <hookline/tools/cli/plot.h>

namespace hookline::test {
namespace {

using Iterations = std::vector<double>;

class ResumedLogs : public Scratch {
 protected:
  static Iterations iterations_of(const Strings& files, const std::string& key = "loss") {
    Iterations iterations;
    for (const TrainingLog& log : read_training_logs(files)) {
      if (!log.series.contains(key)) continue;
      for (const Point& point : log.series.at(key)) iterations.push_back(point.iteration);
    }
    return iterations;
  }

  /// Trains up to an iteration, and keeps the log under this name.
  static void train_part(const std::string& name, Strings options, int64_t until) {
    options.insert(options.end(),
                   {"auto_resume=true", "log_config.interval=4",
                    R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"});
    train(small_recipe(options), [&](Runner& runner) {
      runner.on(Event::after_train_iter, 50, [&](Runner& now) {
        if (now.iter() + 1 == until) now.request_stop("enough");
      });
    });
    fs::rename("run/" + files_in("run", ".log.json").at(0), name);
  }

  static void write_mmcvs(const std::string& name, const std::vector<std::pair<int, int>>& positions, int seed = 0) {
    std::string text = concat(R"({"env_info": "x", "seed": )", seed, "}\n");
    for (const auto& [epoch, iter] : positions)
      text += concat(R"({"mode": "train", "epoch": )", epoch, R"(, "iter": )", iter, R"(, "loss": 1.0})", '\n');
    write_file(name, text);
  }
};

TEST_F(ResumedLogs, OursGiveTheIterationsOfTheUnbrokenRunWhereverItWasStopped) {
  const Strings by_iter{R"(runner={"type": "IterBasedRunner", "max_iters": 30})", "evaluation.interval=10"};
  for (const auto& [options, expected] : {std::pair<Strings, Iterations>{{}, {4, 8, 14, 18, 24, 28}},
                                          {by_iter, {4, 8, 12, 16, 20, 24, 28}},
                                          {{"log_config.by_epoch=false"}, {4, 8, 12, 16, 20, 24, 28}}}) {
    for (const int64_t stop : {5, 10, 15, 20, 25}) {
      SCOPED_TRACE(concat(join(options), " stopped at ", stop));
      fs::remove_all("run");
      train_part("a", options, stop);
      train_part("b", options, 27);
      train_part("c", options, 0);
      EXPECT_EQ(iterations_of({"a", "b", "c"}), expected);
      EXPECT_THAT(iterations_of({"a", "b", "c"}, "val accuracy_top-1"), ElementsAre(10, 20, 30));
      EXPECT_THAT(iterations_of({"c"}), ElementsAre(28));
    }
  }
}

TEST_F(ResumedLogs, ALineJoinsThePartsEvenAfterAChangeOfTheBatchSize) {
  train_part("a", {}, 20);
  train_part("b", {"data.samples_per_gpu=16"}, 0);
  EXPECT_THAT(iterations_of({"a", "b"}), ElementsAre(4, 8, 14, 18, 24));
  plot_logs({"a", "b"}, {"loss"}, "o.svg");
  EXPECT_THAT(read_file("o.svg"), HasSubstr("<line "));
}

TEST_F(ResumedLogs, MmcvsAreReadTogether) {
  write_mmcvs("1", {{1, 50}, {1, 100}});
  write_mmcvs("2", {{2, 50}, {2, 100}});
  write_mmcvs("3", {{3, 50}});
  EXPECT_THAT(iterations_of({"1", "2", "3"}), ElementsAre(50, 100, 150, 200, 250));
  EXPECT_THAT(iterations_of({"3", "2", "1"}), ElementsAre(250, 150, 200, 50, 100));

  write_mmcvs("by_iter_1", {{1, 50}, {2, 100}});
  write_mmcvs("by_iter_2", {{1, 150}, {2, 200}});  // mmcv's IterBasedRunner counts epochs afresh after a resume.
  EXPECT_THAT(iterations_of({"by_iter_1", "by_iter_2"}), ElementsAre(50, 100, 150, 200));
}

TEST_F(ResumedLogs, OtherRunsAreNotJoined) {
  fs::create_directories("other");
  write_mmcvs("first", {{1, 50}, {1, 100}, {2, 50}});
  write_mmcvs("again", {{1, 60}, {1, 120}, {2, 60}});
  write_mmcvs("other/resumed", {{2, 10}, {3, 10}}, 7);
  const Strings files{"first", "again", "other/resumed"};
  EXPECT_THAT(iterations_of(files), ElementsAre(50, 100, 150, 60, 120, 180, 20, 30));
  for (const TrainingLog& log : read_training_logs(files)) EXPECT_FALSE(log.previous);
}

}  // namespace
}  // namespace hookline::test
