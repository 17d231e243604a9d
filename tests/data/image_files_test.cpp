#include <hookline/core/json.h>
#include <hookline/data/data_loader.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

class ImageFiles : public Scratch {
 protected:
  ImageFiles() { write_image_files("pictures"); }

  std::shared_ptr<Dataset> open(const std::string& options) const {
    return registries_->datasets.build(
        Config::from(parse_json("{" + options + "}")).with_default("type", "CustomDataset"));
  }

  std::shared_ptr<Dataset> open_list(const std::string& lines, const std::string& options = "") const {
    write_file("list.txt", lines);
    return open(R"("data_prefix": "pictures", "ann_file": "list.txt",)" + options);
  }

  static Sample get(const Dataset& dataset, int64_t index, uint64_t seed = 0) {
    Random random(seed, 0, 0);
    return dataset.get(index, random);
  }

  static std::vector<int> labels_of(const Dataset& dataset) {
    std::vector<int> labels(dataset.size());
    for (int i = 0; i < dataset.size(); ++i) labels[i] = get(dataset, i).at("labels").item<int>();
    return labels;
  }

 private:
  std::unique_ptr<Registries> registries_ = builtin_registries();
};

TEST_F(ImageFiles, ACropDecodedAloneHasTheWholeImagesPixels) {
  const std::string list = "large.jpg 0\nlarge_progressive.jpg 0\ngrey.jpg 0\ncmyk.jpg 0\nturned6.jpg 0";
  for (const int side : {1, 9, 64}) {
    const std::string crop = concat(R"({"type": "RandomCrop", "size": [)", side, ", ", side + 3, "]}");
    const auto partly = open_list(list, concat(R"("pipeline": [)", crop, "]"));
    const auto wholly = open_list(list, concat(R"("pipeline": [{"type": "ToTensor", "keys": "img"},)", crop, "]"));
    for (int seed = 0; seed < 500; ++seed)
      ASSERT_EQ(distance(get(*partly, seed % 5, seed), get(*wholly, seed % 5, seed)), 0) << side << ' ' << seed;
  }
}

TEST_F(ImageFiles, ListsMeanTheSameHoweverTheyWereSaved) {
  for (const std::string text :
       {"plain.jpg 3\nCafé au lait.JPEG 10\n", "plain.jpg 3\nCafe\xCC\x81 au lait.JPEG 1.0e+01",
        "\xEF\xBB\xBFplain.jpg\t3\r\n\r\n  Café au lait.JPEG  10 \r\n\r\n",
        ".\\plain.jpg,3.0,\r\"Café au lait.JPEG\",10,\r,,"}) {
    EXPECT_THAT(labels_of(*open_list(text)), ElementsAre(3, 10)) << text;
  }
  ASSERT_TRUE(python_succeeds(R"(open("wide.txt", "w", encoding="utf-16").write("Caf\xe9 au lait.JPEG 4\r\n"))"));
  EXPECT_THAT(labels_of(*open_list(read_file("wide.txt"))), ElementsAre(4));
  EXPECT_THAT(failure_of([&] { open_list("plain.jpg 1\n\ngrey.jpg -1"); }), Mentions("list.txt, line 3", "\"-1\""));
  EXPECT_THAT(failure_of([&] { open_list("plain.jpg"); }), Mentions("list.txt, line 1", "a path and a label"));
  EXPECT_THAT(failure_of([&] { open_list("plain.jpg 1\ngrey.jpg 5")->check_labels(5); }),
              Mentions("list.txt, line 2", "grey.jpg", "5 classes"));
}

TEST_F(ImageFiles, ClassFoldersAreSortedAndStrayFilesPassedOver) {
  write_class_folders("set", {"zèbre", "Ant", "big cat", ".ipynb_checkpoints", "__MACOSX"}, 1);
  fs::create_directories("set/Ant/more");
  fs::copy("pictures/plain.jpg", "set/Ant/more/A.JPG");
  for (const char* stray : {"set/.DS_Store", "set/Ant/.DS_Store", "set/Ant/._0.ppm", "set/Ant/Thumbs.db"})
    write_file(stray, "x");
  const auto dataset = open(R"("data_prefix": "set/")");
  EXPECT_THAT(dataset->class_names(), ElementsAre("Ant", "big cat", "zèbre"));
  EXPECT_THAT(labels_of(*dataset), ElementsAre(0, 0, 1, 2));
  fs::create_directories("meta");
  write_file("meta/set.txt", "Ant/0.ppm 7");
  EXPECT_THAT(labels_of(*open(R"("type": "ImageNet", "data_root": ".", "split": "set")")), ElementsAre(7));
  EXPECT_THAT(failure_of([&] { open(R"("data_prefix": "pictures")"); }), Mentions("pictures", "ann_file"));
}

TEST_F(ImageFiles, ABrokenOneIsNamedOrSkippedAndCounted) {
  const std::string whole = read_file("pictures/large.jpg");
  write_file("pictures/cut.jpg", whole.substr(0, whole.size() - 200));
  write_file("pictures/unended.jpg", whole.substr(0, whole.size() - 2));
  write_file("pictures/cut.png", read_file("pictures/photo.png").substr(0, 900));
  write_file("pictures/page.jpg", "<html>");
  write_file("pictures/huge.pgm", "P5 # comment 1\n30000 30000 255\n");
  const std::string list = "unended.jpg 0\ncut.jpg 1\ncut.png 2\npage.jpg 3\nabsent.jpg 4\nhuge.pgm 5\n";
  const std::string crop = R"("pipeline": [{"type": "CenterCrop", "crop_size": 2}],)";
  const auto strict = open_list(list, crop);
  for (int i = 1; i < 6; ++i) {
    EXPECT_THAT(
        failure_of([&] { get(*strict, i); }),
        Mentions(concat("list.txt, line ", i + 1, ": pictures/", split(split(list, '\n')[i], ' ')[0]), "skip_broken"));
  }
  EXPECT_THAT(failure_of([&] { get(*strict, 5); }), Mentions("30000 x 30000", "max_pixels"));
  const std::string skipping = crop + R"("skip_broken": true,)";
  EXPECT_THAT(log_of([&] { EXPECT_THAT(labels_of(*open_list(list, skipping)), ElementsAre(0, 0, 0, 0, 0, 0)); }),
              AllOf(HasSubstr("5 broken"), Not(HasSubstr("6 broken"))));
  EXPECT_THAT(labels_of(*open_list(list, skipping + R"("test_mode": true)")), ElementsAre(0));
}

TEST_F(ImageFiles, EveryFormatsSizeIsKnownBeforeDecoding) {
  for (const char* name : {"plain.jpg", "alpha.png", "other.bmp", "other.tiff", "other.webp", "other.ppm"}) {
    EXPECT_THAT(failure_of([&] { get(*open_list(concat(name, " 0"), R"("max_pixels": 265)"), 0); }),
                Mentions(name, "19 x 14"));
  }
}

TEST_F(ImageFiles, DamageAnywhereInAFileIsAnErrorOrAnImage) {
  const auto dataset =
      open_list("plain.jpg 0\ndamaged 0", R"("max_pixels": 100000, "pipeline": {"type": "RandomCrop", "size": 5})");
  Random random(1, 2, 3);
  for (const char* name :
       {"plain.jpg", "progressive.jpg", "cmyk.jpg", "turned5.jpg", "palette.png", "other.bmp", "other.ppm"}) {
    for (int i = 0; i < 150; ++i) {
      std::string bytes = read_file(fs::path("pictures") / name);
      bytes[random.below(std::min<size_t>(bytes.size(), 300))] = static_cast<char>(random());
      write_file("pictures/damaged", bytes.substr(0, i % 3 == 0 ? random.below(bytes.size()) : bytes.size()));
      try {
        EXPECT_EQ(get(*dataset, 1, i).at("inputs").size(2), 3);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), Mentions("line 2", "skip_broken"));
      }
    }
  }
}

TEST_F(ImageFiles, CubIsSplitByItsLists) {
  fs::rename("pictures", "images");
  write_file("images.txt", "1 plain.jpg\n2 grey.jpg\n3 cmyk.jpg\n");
  write_file("image_class_labels.txt", "3 200\n1 1\n2 5\n");
  write_file("train_test_split.txt", "1 1\n2 0\n3 1\n");
  EXPECT_THAT(labels_of(*open(R"("type": "CUB", "data_root": ".")")), ElementsAre(0, 199));
  EXPECT_THAT(labels_of(*open(R"("type": "CUB", "data_root": ".", "split": "test")")), ElementsAre(4));
}

TEST_F(ImageFiles, CifarIsReadInEveryFormThatIsPublished) {
  for (const int classes : {10, 100}) {
    write_cifar(concat("all", classes), classes);
    for (const std::string& name : files_in(concat("all", classes), "")) {
      const fs::path entry = fs::path(concat("all", classes)) / name;
      const fs::path root = concat("only", entry.filename().string());
      fs::create_directories(root);
      fs::copy(entry, root / entry.filename(), fs::copy_options::recursive);
      const std::string options = concat(R"("type": "CIFAR)", classes, R"(", "data_prefix": ")", root.string(), '"');
      const auto dataset = open(options + R"(, "test_mode": true)");
      EXPECT_THAT(labels_of(*dataset), ElementsAre(7, 8)) << entry;
      EXPECT_TRUE(get(*dataset, 1)
                      .at("inputs")
                      .permute({2, 0, 1})
                      .flatten()
                      .equal((at::arange(3072, 6144) % 251).to(at::kByte)));
      EXPECT_THAT(dataset->class_names(), ElementsAre("ant", "bee"));
      EXPECT_EQ(open(options)->size(), classes == 10 ? 10 : 2);
    }
  }
  const fs::path archive = "onlycifar-10-python.tar.gz/cifar-10-python.tar.gz";
  fs::resize_file(archive, fs::file_size(archive) - 4);
  EXPECT_THAT(failure_of([&] { open(R"("type": "CIFAR10", "data_root": "onlycifar-10-python.tar.gz")"); }),
              Mentions(archive.string(), "download it again"));
}

TEST_F(ImageFiles, RepeatsOfASampleAreAugmentedApartAndSpreadOverTheRanks) {
  std::string lines;
  for (int i = 0; i < 7; ++i) lines += concat("photo.png ", i, '\n');
  const auto dataset = open_list(lines, R"("pipeline": {"type": "RandomResizedCrop", "size": 8})");
  const auto batch_of = [&](int rank, int ranks) {
    DataLoader loader(dataset, {.batch_size = 7, .repeats = 3});
    loader.split(rank, ranks);
    loader.start({.seed = 5, .epoch = 1});
    return loader.next();
  };
  const at::Tensor order = at::randperm(7, at::detail::createCPUGenerator(6), at::kLong).repeat_interleave(3);
  const Batch alone = batch_of(0, 1);
  EXPECT_TRUE(alone.at("labels").equal(order.slice(0, 0, 7)));
  EXPECT_FALSE(alone.at("inputs")[0].equal(alone.at("inputs")[1]));
  EXPECT_TRUE(batch_of(1, 2).at("labels").equal(order.slice(0, 1, 8, 2)));
  EXPECT_TRUE(batch_of(1, 2).at("inputs")[0].equal(alone.at("inputs")[1]));
}

}  // namespace
}  // namespace hookline::test
