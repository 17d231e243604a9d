// Lists and CSV files with several classes, or a regression's targets, for each image.

#include <hookline/core/dataset.h>
#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

class TargetTables : public Scratch {
 protected:
  TargetTables() {
    for (const char* name : {"a.pgm", "b c.pgm"}) write_file(name, "P5 1 1 255\nx");
  }

  /// The classes' names, and each row.
  static std::string table_of(const std::string& type, const std::string& text, const Dict& options = {}) {
    const std::string file = text.starts_with('{') ? "table.json" : "table.csv";
    write_file(file, text);
    const auto registries = builtin_registries();
    const auto dataset =
        registries->datasets.build(Config::from(options).with_default("type", type).with_default("ann_file", file));
    std::string table = join(dataset->class_names(), " ");
    Random random(0, 0, 0);
    for (int64_t index = 0; index < dataset->size(); ++index) {
      table += ';';
      for (const at::Tensor& number : dataset->get(index, random).at("labels").unbind())
        table += concat(' ', number.item<float>());
    }
    return table;
  }
};

TEST_F(TargetTables, SeveralClassesAreReadInEachUsualForm) {
  for (const char* text : {"a.pgm 0 2\nb c.pgm 1\n", "a.pgm 0,2\nb c.pgm 1", "a.pgm 1 0 1\nb c.pgm 0 1 0",
                           "image,labels\r\na.pgm,\"[0, 2]\"\r\nb c.pgm,[1]\r\n,\r\n", "a.pgm\t0|2\nb c.pgm\t1"})
    EXPECT_EQ(table_of("MultiLabelDataset", text), "; 1 0 1; 0 1 0") << text;
  for (const char* text :
       {"image,ant,bee,cow\na.pgm,1,0,1\nb c.pgm,0,1,0",
        "\xEF\xBB\xBFid;file;ant;bee;cow\n1;a.pgm;TRUE;;1.0\n2;b c.pgm;FALSE;1;0",
        "file,tags\na.pgm,ant cow\nb c.pgm,bee", "file,note,labels\na.pgm,x,\"['ant', 'cow']\"\nb c.pgm,y,['bee']",
        R"({"metainfo": {"classes": ["ant", "bee", "cow"]},
            "data_list": [{"img_path": "a.pgm", "gt_label": [0, 2]}, {"img_path": "b c.pgm", "gt_label": 1}]})"})
    EXPECT_EQ(table_of("MultiLabelDataset", text), "ant bee cow; 1 0 1; 0 1 0") << text;
  EXPECT_EQ(table_of("MultiLabelDataset", "a.pgm 0 2\nb c.pgm"), "; 1 0 1; 0 0 0");
  EXPECT_EQ(table_of("MultiLabelDataset", "image,x,y\na.pgm,1,0", {{"classes", List{"y", "x"}}}), "y x; 0 1");
}

TEST_F(TargetTables, TargetsAreReadWithEitherDecimalMark) {
  EXPECT_EQ(table_of("RegressionDataset", "a.pgm 0.5\nb c.pgm -2e1"), "; 0.5; -20");
  EXPECT_EQ(table_of("RegressionDataset", "image;x;y\na.pgm;0,5;1\nb c.pgm;0;2"), "x y; 0.5 1; 0 2");
  EXPECT_EQ(table_of("RegressionDataset", "image,name,age\na.pgm,Ann,7", {{"label_columns", "age"}}), "age; 7");
}

TEST_F(TargetTables, AFaultNamesItsLineAndTheRemedy) {
  const auto fault = [](const char* type, const char* text, const Dict& options = {}) {
    return failure_of([&] { table_of(type, text, options); });
  };
  EXPECT_THAT(fault("MultiLabelDataset", "image,age,cat\na.pgm,7,1"),
              Mentions("table.csv, line 2", "age", "label_columns"));
  EXPECT_THAT(fault("MultiLabelDataset", "a.pgm cat dgo", {{"classes", List{"cat", "dog"}}}),
              Mentions("line 1", "dgo"));
  EXPECT_THAT(fault("MultiLabelDataset", "a.pgm 3 -2"), Mentions("line 1", "from 0"));
  EXPECT_THAT(fault("RegressionDataset", "a.pgm 1\nb c.pgm nan"), Mentions("line 2", "finite"));
  EXPECT_THAT(fault("RegressionDataset", "image,price\na.pgm,\"1,200\""), Mentions("line 2", "thousands"));
  EXPECT_THAT(fault("RegressionDataset", "image,age,size\n,years,cm\na.pgm,7,120"), Mentions("line 2", "header"));
  EXPECT_THAT(fault("RegressionDataset", "a.pgm 1 2\nb c.pgm 1"), Mentions("line 2", "give each image 2"));
  EXPECT_THAT(fault("RegressionDataset", "image,age\na.pgm,1", {{"label_columns", "ages"}}),
              Mentions("table.csv", "did you mean"));
}

TEST_F(TargetTables, ARegressionTrainsIsScoredAndPredicts) {
  std::string table = "image,level\n";
  for (int level = 0; level < 8; ++level) {
    write_file(concat(level, ".pgm"), concat("P5 8 8 255\n", std::string(64, static_cast<char>(level * 16))));
    table += concat(level, ".pgm,", level - 2, '\n');
  }
  write_file("table.csv", table);
  const std::string loader = R"({"batch_size": 8,
      "dataset": {"type": "RegressionDataset", "ann_file": "table.csv", "pipeline": [{"type": "PackInputs"}]}})";
  write_file("exp.json", concat(R"({"seed": 0, "work_dir": "run", "train_cfg": {"max_iters": 150},
      "model": {"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
                "backbone": {"type": "ResNet", "depth": 10, "stem_channels": 8, "base_channels": 8, "num_stages": 1},
                "head": {"type": "RegressionHead", "in_channels": 8}, "data_preprocessor": {"mean": 56, "std": 40}},
      "optim_wrapper": {"optimizer": {"type": "Adam", "lr": 0.01}}, "val_evaluator": {"type": "RegressionMetric"},
      "train_dataloader": )",
                                loader, R"(, "val_dataloader": )", loader, "}"));
  const Finished trained = run_hookline({"train", "exp.json"});
  ASSERT_EQ(trained.status, 0) << trained.err;
  const Value scores = read_pth("run/latest.pth").at("hookline").at("progress").at("metrics");
  double errors = 0;
  const Strings lines = split(run_hookline({"predict", "exp.json", "run/latest.pth", "0.pgm", "1.pgm", "2.pgm", "3.pgm",
                                            "4.pgm", "5.pgm", "6.pgm", "7.pgm", "--json"})
                                  .out,
                              '\n');
  for (int level = 0; level < 8; ++level)
    errors += std::pow(parse_json(lines.at(level)).at("top").list().at(0).at("score").real() - (level - 2), 2);
  EXPECT_NEAR(scores.at("mse").real(), errors / 8, 1e-3);
  EXPECT_NEAR(scores.at("r2").real(), 1 - errors / 42, 1e-3);
  EXPECT_GT(scores.at("r2").real(), 0.9);
}

}  // namespace
}  // namespace hookline::test
