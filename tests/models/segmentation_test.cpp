// From folders to overlays. tests/upstream/test_segmentation.py compares the numbers with MMSegmentation's.

#include <hookline/core/dataset.h>
#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

/// Light rectangles on a dark ground, in images of several sizes.
constexpr const char* kWriteSegments = R"(
import os
from PIL import Image
chance = np.random.default_rng(0)
for split, count in ("train", 4), ("val", 3):
    for kind in "images", "masks":
        os.makedirs(f"datasets/segments/{kind}/{split}")
    for index in range(count):
        mask = np.zeros((30 + 3 * index, 41 - index), "uint8")
        mask[4 + index : 22, 9 - 2 * index : 27] = 1
        pixels = (chance.integers(0, 60, (*mask.shape, 3)) + 170 * mask[..., None]).astype("uint8")
        Image.fromarray(pixels).save(f"datasets/segments/images/{split}/{index}.jpg")
        Image.fromarray(mask).save(f"datasets/segments/masks/{split}/{index}.png")
)";

class Segmentation : public Scratch {
 protected:
  static Strings unet_arguments(const Strings& words, const Strings& overrides = {}) {
    Strings all{words.front(), source_dir() / "configs/unet_folders.json"};
    all.insert(all.end(), words.begin() + 1, words.end());
    all.insert(all.end(), {"--cfg-options", "seed=0", "model.backbone.num_stages=3", "model.data_preprocessor.size=32",
                           "train_dataloader.dataset.pipeline.3.crop_size=32", "train_cfg.max_iters=60"});
    all.insert(all.end(), overrides.begin(), overrides.end());
    return all;
  }

  /// The mask of an image of 3 x 2 pixels.
  at::Tensor labels_in(const std::string& mask, const std::string& options = "") const {
    write_file("images/a.pgm", "P5 3 2 255\nabcdef");
    const Config config = Config::from(parse_json(concat(
        R"({"type": "BaseSegDataset", "img_suffix": ".pgm", "data_prefix": {"img_path": "images", "seg_map_path": "masks"},
            "classes": ["a", "b", "c"], "seg_map_suffix": ")",
        mask, "\",", options, "}")));
    Random random(0, 0, 0);
    return registries_->datasets.build(config)->get(0, random).at("labels").flatten().to(at::kInt);
  }

 private:
  std::unique_ptr<Registries> registries_ = builtin_registries();
};

TEST_F(Segmentation, TheUNetConfigLearnsAndPredictWritesMasksAndOverlays) {
  ASSERT_TRUE(python_succeeds(kWriteSegments));
  const Finished trained = run_hookline(unet_arguments(
      {"train", "--work-dir", "run"}, {"train_dataloader.dataset.metainfo.classes=[ground,thing]",
                                       "train_dataloader.dataset.metainfo.palette=[[0,0,200],[200,0,0]]"}));
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.out, Mentions("IoU", "Dice", "  thing\n"));
  EXPECT_GT(read_pth("run/latest.pth").at("hookline").at("progress").at("metrics").at("mIoU").real(), 85);

  const double accuracy = read_pth("run/latest.pth").at("hookline").at("progress").at("metrics").at("aAcc").real();
  ASSERT_EQ(run_hookline({"report", "run", "--checkpoint", "run/latest.pth"}).status, 0);
  const std::string page = read_file("report.html");
  ASSERT_THAT(page, Mentions("% of 3954 pixels", "<th>thing</th>", "class='pair'"));
  const size_t share = page.rfind('>', page.find("% of 3954 pixels")) + 1;
  EXPECT_NEAR(std::stod(page.substr(share)), accuracy, 0.056);  // One has one decimal, and the other two.

  const Finished predicted = run_hookline(unet_arguments({"predict", "run/latest.pth", "datasets/segments/images"}));
  ASSERT_EQ(predicted.status, 0) << predicted.err;
  EXPECT_THAT(predicted.out, Mentions("val/2.jpg", "ground", "thing"));
  EXPECT_TRUE(python_succeeds(R"(
from PIL import Image
for name in "train/0", "val/2":
    mask, truth = Image.open(f"predictions/pred_masks/{name}.png"), Image.open(f"datasets/segments/masks/{name}.png")
    assert mask.mode == "P" and mask.size == truth.size and (np.array(mask) == np.array(truth)).mean() > 0.9
    assert mask.getpalette()[:6] == [0, 0, 200, 200, 0, 0]
    mixed = (np.array(Image.open(f"datasets/segments/images/{name}.jpg"), float) + np.array(mask.convert("RGB"))) / 2
    assert abs(np.array(Image.open(f"predictions/overlays/{name}.png")) - mixed).max() <= 2
)"));
}

TEST_F(Segmentation, ResumesToTheBitWithRandomAugmentation) {
  ASSERT_TRUE(python_succeeds(kWriteSegments));
  const Strings brief{"train_cfg.max_iters=6", "default_hooks.checkpoint.interval=3"};
  for (const Strings& words : {Strings{"train", "--work-dir", "whole"},
                               {"train", "--work-dir", "resumed", "--resume-from", "whole/iter_3.pth"}}) {
    const Finished run = run_hookline(unet_arguments(words, brief));
    ASSERT_EQ(run.status, 0) << run.err;
  }
  EXPECT_EQ(distance(all_tensors(read_pth("whole/iter_6.pth")), all_tensors(read_pth("resumed/iter_6.pth"))), 0);
}

TEST_F(Segmentation, DataThatIsLeftOutOrNumberedOtherwiseIsWarnedOf) {
  ASSERT_TRUE(python_succeeds(kWriteSegments));
  fs::rename("datasets/segments/images/train/1.jpg", "datasets/segments/images/train/1.jpeg");
  const auto warnings = [](const std::string& option) {
    return run_hookline(unet_arguments({"check", "--build"}, {"train_dataloader.dataset." + option})).err;
  };
  EXPECT_THAT(warnings("reduce_zero_label=True"), Mentions("1 of the masks", "img_suffix", "not as in training"));
  EXPECT_THAT(warnings("img_suffix=[.jpg,.jpeg]"), Not(HasSubstr("masks")));
}

TEST_F(Segmentation, MasksAreReadAsPeopleSaveThem) {
  fs::create_directory("masks");
  ASSERT_TRUE(python_succeeds(R"(
from PIL import Image
labels = np.array([[0, 1, 2], [2, 0, 1]], "uint8")
indexed = Image.fromarray(labels).convert("P")
indexed.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0])
indexed.save("masks/a_palette.png")
indexed.save("masks/a_transparent.png", transparency=0, bits=4)
for mode in "L", "LA", "RGB", "RGBA":
    Image.fromarray(labels).convert(mode).save(f"masks/a_{mode}.png")
Image.fromarray(labels.astype("uint16")).save("masks/a_deep.png")
Image.fromarray(labels.astype("float32")).save("masks/a_floats.tif")
Image.fromarray(labels).save("masks/a_grey.bmp")
Image.fromarray(labels > 0).save("masks/a_bits.png")
indexed.convert("RGB").save("masks/a_colours.png")
indexed.save("masks/a_palette.tif")
)"));
  for (const char* kind : {"_palette.png", "_transparent.png", "_L.png", "_LA.png", "_RGB.png", "_RGBA.png",
                           "_deep.png", "_floats.tif", "_grey.bmp"})
    EXPECT_TRUE(labels_in(kind).equal(at::tensor({0, 1, 2, 2, 0, 1}))) << kind;
  EXPECT_TRUE(labels_in("_bits.png").equal(at::tensor({0, 1, 1, 1, 0, 1})));
  for (const char* kind : {"_colours.png", "_palette.tif"})
    EXPECT_THAT(failure_of([&] { labels_in(kind); }), Mentions(concat("masks/a", kind), "has colours"));
  write_file("masks/a_cut.png", read_file("masks/a_L.png").substr(0, 45));
  EXPECT_THAT(failure_of([&] { labels_in("_cut.png"); }), Mentions("masks/a_cut.png", "cut short"));
}

TEST_F(Segmentation, AWrongMaskIsNamed) {
  write_file("masks/a_wild.pgm", "P5 3 2 255\n\1\1\1\1\7\1");
  write_file("masks/a_small.pgm", "P5 2 2 255\n\1\1\1\1");
  EXPECT_THAT(failure_of([&] { labels_in("_wild.pgm"); }),
              Mentions("masks/a_wild.pgm", "value 7 at x 1, y 1", "0 to 2"));
  EXPECT_EQ(labels_in("_wild.pgm", R"("ignore_index": 7)").max().item<int>(), 7);
  EXPECT_THAT(failure_of([&] { labels_in("_small.pgm"); }),
              Mentions("images/a.pgm", "3 x 2", "masks/a_small.pgm", "2 x 2"));
  EXPECT_THAT(failure_of([&] { labels_in(".png"); }), Mentions("has no mask masks/a.png", "seg_map_suffix"));
}

TEST_F(Segmentation, ZeroIsReducedByTheDatasetOrItsStep) {
  write_file("masks/a.pgm", concat("P5 3 2 255\n", '\0', "\1\2\3\xFF\1"));
  for (const char* options :
       {R"("reduce_zero_label": true)", R"("pipeline": [{"type": "LoadAnnotations", "reduce_zero_label": true}])"})
    EXPECT_TRUE(labels_in(".pgm", options).equal(at::tensor({255, 0, 1, 2, 255, 0}))) << options;
}

}  // namespace
}  // namespace hookline::test
