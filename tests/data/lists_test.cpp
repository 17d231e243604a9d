// Lists, class names, folder trees and large arrays, as people have them.

#include <fstream>

#include <hookline/core/dataset.h>
#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

class Lists : public Scratch {
 protected:
  /// Each image is as wide as its place in this list, from 1.
  Lists() {
    for (int width = 1; const char* name : {"a.pgm", "b.pgm", "c 1, d.pgm", "#e.pgm", "f \"g\";é.pgm", "bare"}) {
      write_file(fs::path("set") / name, concat("P5 ", width, " 1 255\n", std::string(width, 'x')));
      ++width;
    }
  }

  std::shared_ptr<Dataset> open(const std::string& options) const {
    return registries_->datasets.build(
        Config::from(parse_json("{" + options + "}")).with_default("type", "CustomDataset"));
  }

  std::shared_ptr<Dataset> open_list(const std::string& text, const std::string& options = "") const {
    write_file("list.csv", text);
    return open(R"("data_prefix": "set", "ann_file": "list.csv",)" + options);
  }

  /// "width:label" for each sample.
  static std::string contents(const std::shared_ptr<Dataset>& dataset) {
    Strings samples;
    Random random(0, 0, 0);
    for (int64_t i = 0; i < dataset->size(); ++i) {
      const Sample sample = dataset->get(i, random);
      samples.push_back(concat(sample.at("inputs").size(1), ':', sample.at("labels").item<int>()));
    }
    return join(samples, " ");
  }

 private:
  std::unique_ptr<Registries> registries_ = builtin_registries();
};

TEST_F(Lists, AreReadWithHeadersCommentsAndOtherColumns) {
  for (const char* text :
       {"a.pgm 1\nb.pgm 0\nc 1, d.pgm 1", "filename,label\r\na.pgm,1\r\nb.pgm,0\r\n\"c 1, d.pgm\",1\r\n,\r\n",
        "sep=;\nExport 2024\n;\nDatei;Klasse\na.pgm;1\nb.pgm;0\nc 1, d.pgm;1",
        "# set 2\n# b.pgm 1\na.pgm 1 # checked 3\n#a.pgm 0\nb.pgm 0\nc 1, d.pgm 1",
        "0,a.pgm,1\n1,b.pgm,0\n2,c 1, d.pgm,1", ",0,1\n7,a.pgm,1\n2,b.pgm,0\n5,\"c 1, d.pgm\",1",
        "0,1\na.pgm,1\nb.pgm,0\nc 1, d.pgm,1",
        "\"file\" \"n\"\n\"1\" \"a.pgm\" 1\n\"2\" \"b.pgm\" 0\n\"3\" \"c 1, d.pgm\" 1",
        "1 a.pgm\n0 b.pgm\n1 c 1, d.pgm",
        "id\tLabel\tpath\tclass\tnote\n4\t1\ta.pgm\tx\n4\t0\tb.pgm\ty\tok\n4\t1\tc 1, d.pgm\tx\t",
        "image, class\na.pgm, dog\nimage, class\nb.pgm, \"cat, wild\"\n\"c 1, d.pgm\", dog",
        "a.pgm dog # note\nb.pgm cat\nc 1, d.pgm dog"}) {
    EXPECT_EQ(contents(open_list(text)), "1:1 2:0 3:1") << text;
  }
  EXPECT_EQ(contents(open_list("#e.pgm 2\nbare,1\nf \"g\";é.pgm\t0")), "4:2 6:1 5:0");
  EXPECT_EQ(contents(open_list("#e.pgm,x\n\"f \"\"g\"\";é.pgm\",w")), "4:1 5:0");
}

TEST_F(Lists, MayNameTheirClasses) {
  EXPECT_THAT(open_list("a.pgm,dog\nb.pgm,big cat")->class_names(), ElementsAre("big cat", "dog"));
  const std::string classes = R"("classes": ["dog", "big cat", 7, "cat, wild"])";
  EXPECT_EQ(contents(open_list("a.pgm big cat\nb.pgm dog\nbare 7", classes)), "1:1 2:0 6:2");
  EXPECT_EQ(contents(open_list("a.pgm,dog\nb.pgm,cat, wild", classes)), "1:0 2:3");
  EXPECT_EQ(contents(open_list("a.pgm 1\nb.pgm 0", R"("classes": ["1", "0"])")), "1:1 2:0");
  EXPECT_EQ(contents(open(R"("type": "ImageLists", "list_file": "list.csv", "root": "set", "class_list": ["1", "0"])")),
            "1:0 2:1");
  EXPECT_THAT(log_of([&] { open_list("a.pgm 4", classes); }), Mentions("4 class names", "label 4", "line 1"));
}

TEST_F(Lists, ThatAreAmbiguousOrWrongNameTheCause) {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"a.pgm,1,0\nb.pgm,0,0", "line 1: it is ambiguous which column is the label"},
           {"a.pgm 1 0", "ambiguous"},
           {"id,label\na,1\nb,0", "with their endings"},
           {"file,colour,size\na.pgm,1,0", "\"colour\" or \"size\""},
           {"1 a.pgm\n2 b.pgm", "perhaps an index"},
           {"a.pgm,dog\nb.pgm,1", "line 2: the label is \"1\""},
           {"a.pgm,1\nb.pgm,dog", "line 2: the label is \"dog\""},
           {"a.pgm;1,5", "the label is \"1,5\""},
           {"a.pgm,dog\nb.pgm,", "line 2: expected a path and a label"},
           {"a.pgm,dog\nb.pgm,cat,wild", "line 2: expected 2 columns"},
           {"gone 0\na.pgm 1", "line 1: set/gone"},
           {"file,class\ngone.pgm,dog", "line 2: set/gone.pgm: "},
           {"a.pgm 0\ncaf\xE9.pgm 0", "line 2: this is not UTF-8, but perhaps Windows-1252"},
           {"a.pgm caf\xE9", "Windows-1252"},
           {"PK\x03\x04", "workbook"}}) {
    EXPECT_THAT(failure_of([&, &list = text] { open_list(list); }), Mentions("list.csv", complaint));
  }
  EXPECT_THAT(failure_of([&] { open_list("a.pgm,dgo", R"("classes": ["dog"])"); }),
              Mentions("unknown class", "\"dog\"?"));
  write_file("names.txt", "caf\xE9");
  EXPECT_THAT(failure_of([&] { open_list("a.pgm 0", R"("classes": "names.txt")"); }),
              Mentions("names.txt, line 1", "UTF-8"));
}

TEST_F(Lists, KeepFirstRowsWhoseFilesAreMissingSoThatTheyAreReported) {
  for (const char* text : {"x.HEIC,dog\na.pgm,dog\nb.pgm,cat", "file,class\n./x,bird\n./a.pgm,dog\n./b.pgm,cat"})
    EXPECT_THAT(failure_of([&] { contents(open_list(text)); }), HasSubstr("no such file")) << text;
  EXPECT_THAT(failure_of([&] { open_list("a.pgm,dog\nc 1.pgm,\n"); }), HasSubstr("expected a path and a label"));
}

TEST_F(Lists, OfClassesMayHaveAColumnOfLabels) {
  write_file("classes.csv", "0,cat\n1,\"dog, wild\"\n");
  EXPECT_THAT(open_list("a.pgm 1\nb.pgm 0", R"("classes": "classes.csv")")->class_names(),
              ElementsAre("cat", "dog, wild"));
}

TEST_F(Lists, OfCubMayBeCsv) {
  write_file("images.txt", "id,path\n1,\"c 1, d.pgm\"\n2,a.pgm\n");
  write_file("image_class_labels.txt", "# From 1.\n1;3\n2;1\n");
  write_file("train_test_split.txt", "1 1\n2 1\n");
  EXPECT_EQ(contents(open(R"("type": "CUB", "data_root": ".", "data_prefix": "set")")), "3:2 1:0");
}

TEST_F(Lists, AFolderTreeThatLinksToItselfIsReadOnce) {
  write_class_folders("2024", {"ant", "bee"}, 1, 2);
  write_class_folders("elsewhere", {"cow"}, 1, 3);
  for (const auto& [link, target] : {std::pair{"2024/all", "."},
                                     {"2024/ant/self", "."},
                                     {"2024/ant/up", ".."},
                                     {"2024/ant/top", "../.."},
                                     {"2024/ant/bee", "../bee"},
                                     {"2024/bee/knot", "knot"},
                                     {"2024/cow", "../elsewhere/cow"},
                                     {"elsewhere/cow/back", "../../2024/ant"},
                                     {"elsewhere/cow/self", "."}})
    fs::create_directory_symlink(target, link);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(contents(open(R"("data_prefix": 2024)")), "2:0 2:1 3:2"); }),
              Mentions("2024/ant/up", "skipped"));
}

/// A sparse file of 80 MB or more with 10,000 rows, of which the last starts with `second` in its second place.
void write_large_npy(const std::string& file, const std::string& dtype, bool is_fortran, const std::string& second) {
  std::string header = concat("{'descr': '", dtype, "', 'fortran_order': ", is_fortran ? "True" : "False",
                              ", 'shape': (10000, 2000), }");
  header.resize(118, ' ');
  write_file(file, std::string("\x93NUMPY\x01\x00\x76\x00", 10) + header);
  fs::resize_file(file, 128 + second.size() * 10000 * 2000);
  std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
  stream.seekp(static_cast<std::streamoff>(128 + second.size() * (is_fortran ? 10000 + 9999 : 9999 * 2000 + 1)));
  stream << second;
}

TEST_F(Lists, LargeArraysAreMappedAndAChangeIsAnError) {
  using namespace std::string_literals;
  Random random(0, 0, 0);
  for (const auto& [dtype, is_fortran, two] : {std::tuple{"<f4", false, "\0\0\0\x40"s},
                                               {"<f8", true, "\0\0\0\0\0\0\0\x40"s},
                                               {">f8", false, "\x40\0\0\0\0\0\0\0"s}}) {
    write_large_npy("large.npy", dtype, is_fortran, two);
    const auto dataset = open(R"("type": "ArrayDataset", "arrays": {"inputs": "large.npy"})");
    EXPECT_THAT(read_file("/proc/self/maps"), HasSubstr("large.npy"));
    EXPECT_EQ(dataset->plain_rows(), nullptr);
    const at::Tensor row = dataset->get(9999, random).at("inputs");
    EXPECT_EQ(row.scalar_type(), at::kFloat);
    EXPECT_TRUE(row.equal(at::arange(2000).eq(1) * 2.F)) << dtype;
    DataLoader loader(dataset, {.batch_size = 6, .workers = 0, .shuffle = false});
    const auto last_batch = [&] {
      loader.start({.first_batch = loader.size() - 1});
      return loader.next().at("inputs");
    };
    EXPECT_EQ(last_batch().scalar_type(), at::kFloat);
    EXPECT_TRUE(last_batch().equal(at::cat({at::zeros({3, 2000}), row.unsqueeze(0)}))) << dtype;
    if (is_fortran) fs::last_write_time("large.npy", fs::last_write_time("large.npy") + std::chrono::seconds(1));
    if (!is_fortran) fs::resize_file("large.npy", 128);
    EXPECT_THAT(failure_of([&] { dataset->get(9999, random); }), Mentions("large.npy", "changed during the run"));
    EXPECT_THAT(failure_of(last_batch), Mentions("large.npy", "changed during the run"));
  }
}

class ClassNames : public Scratch {
 protected:
  ClassNames() {
    write_class_folders("train", {"cat", "dog", "fox"}, 2, 2);
    train(recipe({"runner.max_iters=30", "optimizer.lr=0.001", "checkpoint_config.interval=30"}));
  }

  static Config recipe(const Strings& overrides) {
    Config config = one_batch_recipe("mmcv", Dict{{"type", "MLP"}, {"dims", List{12, 3}}},
                                     parse_json(R"({"type": "CustomDataset", "data_prefix": "train",
        "pipeline": [{"type": "Normalize", "mean": [100, 100, 100], "std": [5, 5, 5]}]})"),
                                     6);
    config.set("data.val", config.peek().at("data").at("train"), "exp.json");
    config.override_with("evaluation.metric_options.topk=[1]");
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }

  /// What testing logs, and then the accuracy, with training's folders under other names.
  std::string test_on(const OrderedMap<std::string>& folders, Strings overrides = {}) {
    fs::remove_all("val");
    fs::create_directories("val");
    for (const auto& [theirs, ours] : folders) fs::copy("train/" + theirs, "val/" + ours);
    overrides.emplace_back("data.val.data_prefix=val");
    double accuracy = 0;
    const std::string log = log_of([&] {
      accuracy = Recipe(recipe(overrides), *registries_, {.tests = true}).test("run/latest.pth").begin()->second;
    });
    return concat(log, "accuracy ", accuracy);
  }

  std::unique_ptr<Registries> registries_ = builtin_registries();
};

TEST_F(ClassNames, DecideLabelsAndADifferenceIsReported) {
  EXPECT_THAT(test_on({{"cat", "cat"}, {"dog", "dog"}, {"fox", "fox"}}),
              AllOf(HasSubstr("accuracy 100"), Not(HasSubstr("differ"))));
  EXPECT_THAT(test_on({{"dog", "dog"}, {"fox", "fox"}}),
              Mentions("data.val", "only in training: \"cat\"", "accuracy 100"));
  EXPECT_THAT(test_on({{"cat", "Cat"}, {"dog", "dog"}, {"fox", "fox"}}),
              Mentions("\"Cat\" is scored as \"cat\"", "accuracy 100"));
  EXPECT_THAT(failure_of([&] { test_on({{"dog", "Dog"}, {"fox", "Fox"}}); }),
              Mentions("data.val", "only here: \"Dog\", \"Fox\"", "would be wrong"));
  EXPECT_THAT(failure_of([&] { test_on({{"cat", "kitten"}, {"dog", "dog"}, {"fox", "fox"}}); }),
              HasSubstr("\"kitten\""));
  write_file("named.csv", "file,class\nfox/0.ppm,fox\ndog/0.ppm,dog\n");
  EXPECT_THAT(test_on({{"dog", "dog"}, {"fox", "fox"}}, {"data.val.ann_file=named.csv"}), HasSubstr("accuracy 100"));
  EXPECT_THAT(log_of([&] { train(recipe({"data.val.data_prefix=val", "work_dir=again"})); }),
              Mentions("data.val", "only in training: \"cat\""));
}

TEST_F(ClassNames, AreTheSameHoweverTheirAccentsAreStoredAndAreNotTakenForLabels) {
  const auto train_on = [](const Strings& classes) {
    fs::remove_all("train");
    write_class_folders("train", classes, 2, 2);
    train(recipe({"checkpoint_config.interval=1"}));
  };
  train_on({"a", "b", "pl\u00FCm"});
  EXPECT_THAT(test_on({{"a", "a"}, {"b", "b"}, {"pl\u00FCm", "plu\u0308m"}}), Not(HasSubstr("differ")));
  train_on({"1", "10", "2"});
  write_file("numbers.txt", "2/0.ppm 2\n");
  EXPECT_THAT(test_on({{"2", "2"}}, {"data.val.ann_file=numbers.txt"}), HasSubstr(R"(the class "1" had the label 0)"));
  fs::rename("train/1/0.ppm", "train/1/z.ppm");
  EXPECT_THAT(log_of([] { train(recipe({"resume_from=run/latest.pth"})); }), HasSubstr("training data file names"));
}

TEST_F(ClassNames, OfTheCheckpointArePredictedAndOthersReported) {
  write_file("names.txt", "name\ncat\ndog\nfox\n");
  std::string best;
  EXPECT_THAT(log_of([&] {
                Recipe(recipe({"data.val.classes=names.txt"}), *registries_, {.tests = true})
                    .predict("run/latest.pth", {"train/dog/0.ppm"}, 1,
                             [&](const Prediction& made) { best = made.best.front().name; });
              }),
              Mentions("data.val", "only here: \"name\""));
  EXPECT_EQ(best, "dog");
}

TEST_F(ClassNames, ThatDoNotFitTheModelAreReported) {
  write_file("names.txt", "name\ncat\ndog\nfox\n");
  write_file("list.txt", "cat/0.ppm 0\nfox/0.ppm 2\n");
  Strings options{R"(model={"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
      "backbone": {"type": "ResNet_CIFAR", "depth": 10, "num_stages": 1, "stem_channels": 4, "base_channels": 4},
      "head": {"type": "LinearClsHead", "in_channels": 4, "num_classes": 3}})",
                  "data.train.ann_file=list.txt", "checkpoint_config.interval=1"};
  for (const char* split : {"train", "val"})
    options.push_back(concat(
        "data.", split,
        R"(.pipeline=[{"type": "Normalize", "mean": [0, 0, 0], "std": [9, 9, 9]}, {"type": "ImageToTensor", "keys": "img"}])"));
  train(recipe(options));
  EXPECT_THAT(test_on({{"dog", "dog"}, {"fox", "fox"}}, options), Mentions("2 class names", "3 classes"));
  options.insert(options.end(), {"data.train.classes=names.txt", "data.val.ann_file=list.txt"});
  EXPECT_THAT(log_of([&] { train(recipe(options)); }),
              Mentions("4 class names", "3 classes", "with a header, \"name\" is no class"));
}

}  // namespace
}  // namespace hookline::test
