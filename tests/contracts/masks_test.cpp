// Masks, boxes and further images move with the image, and a user's dataset can use our decoder.

#include <hookline/core/json.h>
#include <hookline/data/vision/decode_image.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

FieldRoles all_roles() {
  return {{"mask", FieldRole::mask},
          {"instances", FieldRole::mask},
          {"depth", FieldRole::image},
          {"boxes", FieldRole::boxes}};
}

class Masks : public Scratch {
 protected:
  Pipeline pipeline_of(const std::string& steps, const FieldRoles& roles) const {
    return {Config::from(parse_json(concat(R"({"pipeline": [)", steps, "]}"))), *registries, roles};
  }

  std::unique_ptr<Registries> registries = builtin_registries();
};

/// A bright rectangle on a dim ground, which every field shows.
Sample scene(Random& random) {
  const int64_t left = random.below(20);
  const int64_t top = random.below(12);
  const at::Tensor mask = at::ones({24, 36}, at::kLong);
  mask.slice(0, top, top + 10).slice(1, left, left + 14).fill_(2);
  return {{"inputs", (mask * 100).to(at::kByte).unsqueeze(2).repeat({1, 1, 3})},
          {"mask", mask},
          {"instances", at::stack({mask == 2, mask == 1})},
          {"depth", mask.to(at::kFloat)},
          {"boxes", at::tensor({left, top, left + 14, top + 10}).to(at::kFloat).unsqueeze(0)}};
}

TEST_F(Masks, EveryGeometricStepMovesThemWithTheImage) {
  const std::string nearest = R"("interpolation": "nearest")";
  const std::string warp = R"("prob": 1, "pad_val": 0, "interpolation": "nearest")";
  for (const auto& [steps, moves_boxes] : std::vector<std::pair<std::string, bool>>{
           {R"({"type": "RandomFlip", "direction": ["horizontal", "vertical", "diagonal"], "flip_prob": 1})", true},
           {R"({"type": "RandomCrop", "size": [20, 30], "padding": 4})", true},
           {R"({"type": "RandomCrop", "size": 40, "pad_if_needed": true})", true},
           {R"({"type": "CenterCrop", "crop_size": [30, 20], "pad_if_needed": true})", true},
           {R"({"type": "Pad", "pad_to_square": true, "padding": [1, 2, 3, 4]})", true},
           {concat(R"({"type": "Resize", "size": [37, 50], )", nearest, '}'), true},
           {concat(R"({"type": "Resize", "size": [48, 72], "backend": "pillow", )", nearest, '}'), true},
           {concat(R"({"type": "ResizeEdge", "scale": 31, )", nearest, '}'), true},
           {concat(R"({"type": "RandomResizedCrop", "size": 32, "scale": [0.6, 1], )", nearest,
                   R"(}, {"type": "RandomFlip"},
                {"type": "Collect", "keys": ["img", "mask", "instances", "depth", "boxes"]}, {"type": "RandomCrop", "size": 28})"),
            true},
           {concat(R"({"type": "Rotate", "angle": 25, )", warp, '}'), false},
           {concat(R"({"type": "Shear", "magnitude": 0.3, )", warp, '}'), false},
           {concat(R"({"type": "AutoAugment", "policies": [[{"type": "Translate", "magnitude": 0.25, )", warp, "}]]}"),
            false}}) {
    SCOPED_TRACE(steps);
    FieldRoles roles = all_roles();
    if (!moves_boxes) {
      EXPECT_THAT(failure_of([&, &listed = steps] { pipeline_of(listed, roles); }),
                  Mentions("pipeline.0", "\"boxes\""));
      roles.erase("boxes");
    }
    const Pipeline pipeline = pipeline_of(steps, roles);
    for (uint64_t seed = 0; seed < 20; ++seed) {
      Random random(seed, 0, 0);
      Sample sample = scene(random);
      const Sample before = sample;
      pipeline.apply(sample, random);
      const at::Tensor shown = at::floor_divide(sample.at("inputs").select(2, 0), 100).to(at::kLong);
      // In a warp, OpenCV breaks ties between neighbours otherwise for integers than for bytes.
      ASSERT_LE(sample.at("mask").ne(at::where(shown == 0, 255, shown)).sum().item<int>(), moves_boxes ? 0 : 8);
      ASSERT_TRUE(sample.at("instances").equal(at::stack({shown == 2, shown == 1})));
      ASSERT_LT((sample.at("depth") - shown).abs().mean().item<double>(), 0.08);
      ASSERT_EQ(before.at("mask").sum().item<int>(), 24 * 36 + 10 * 14);
      const at::Tensor inside = (shown == 2).nonzero().flip(1);
      if (!moves_boxes || inside.numel() == 0) continue;
      ASSERT_LE((sample.at("boxes")[0] - at::cat({inside.amin(0), inside.amax(0) + 1})).abs().max().item<double>(),
                1.01);
    }
  }
}

TEST_F(Masks, AStepThatCannotMoveThemRefuses) {
  struct Mirror : Transform {
    void apply(Sample& sample, Random& /*random*/) const override {
      for (const char* name : {"inputs", "mask"}) sample.set(name, sample.at(name).flip(1));
    }
  };
  struct KnowsMasks final : Mirror {
    bool supports(FieldRole role) const override { return role == FieldRole::mask; }
  };
  registries->transforms.add<Mirror>("Mirror");
  registries->transforms.add<KnowsMasks>("KnowsMasks");
  const FieldRoles mask{{"mask", FieldRole::mask}};
  const auto run = [&](const std::string& steps, const FieldRoles& roles, const at::Tensor& other_mask = {}) {
    Random random(0, 0, 0);
    Sample sample = scene(random);
    if (other_mask.defined()) sample.set("mask", other_mask);
    pipeline_of(steps, roles).apply(sample, random);
    return sample;
  };
  const std::string flip = R"({"type": "RandomFlip", "flip_prob": 1})";
  EXPECT_TRUE(run(flip + R"(, {"type": "KnowsMasks"})", mask).at("mask").equal(run("", mask).at("mask")));
  EXPECT_THAT(failure_of([&] { run(R"({"type": "Mirror"})", mask); }), Mentions("\"mask\"", "supports()"));
  EXPECT_THAT(failure_of([&] { run(R"({"type": "KnowsMasks"})", all_roles()); }), HasSubstr("\"depth\""));
  EXPECT_THAT(failure_of([&] { run(R"({"type": "AutoAugment", "policies": [[{"type": "KnowsMasks"}]]})", mask); }),
              HasSubstr("\"mask\""));
  EXPECT_THAT(failure_of([&] { run(R"({"type": "Transpose", "keys": ["img"], "order": [1, 0, 2]})", mask); }),
              HasSubstr("swaps"));
  EXPECT_THAT(failure_of([&] { run(flip, mask, at::ones({5, 5})); }), Mentions("[5, 5]", "24 x 36"));
}

TEST_F(Masks, ADatasetOfTheUsersDecodesAsTheBuiltInOnesDo) {
  write_class_folders("images", {"a"}, 1);
  const fs::path file = fs::path("images/a") / files_in("images/a", ".ppm").front();
  const at::Tensor image = read_image(file);
  const Value dataset =
      parse_json(R"({"type": "CustomDataset", "data_prefix": "images", "pipeline": [{"type": "LoadImageFromFile"}]})");
  EXPECT_TRUE(first_batch("mmcv", dataset, 1).at("inputs")[0].equal(image));
  EXPECT_TRUE(decode_image(read_file(file), {.mode = ImageReadMode::rgb}).equal(image.flip(2)));

  const at::Tensor gray = read_image(file, {.mode = ImageReadMode::gray});
  Sample sample{{"mask", gray}};
  Random random(0, 0, 0);
  const Pipeline pipeline = pipeline_of(R"({"type": "LoadImageFromFile", "color_type": "grayscale"},
      {"type": "RandomCrop", "size": 20}, {"type": "RandomFlip", "flip_prob": 1})",
                                        {{"mask", FieldRole::mask}});
  load_and_transform(file, pipeline, sample, random);
  EXPECT_THAT(sample.at("mask").sizes(), ElementsAre(20, 20));
  EXPECT_TRUE(sample.at("mask").equal(sample.at("inputs")));
  write_file("broken.jpg", "no image");
  EXPECT_THAT(failure_of([] { read_image("broken.jpg"); }), HasSubstr("broken.jpg"));
  EXPECT_THAT(failure_of([&] { read_image(file, {.max_pixels = 9}); }), HasSubstr("max_pixels"));
}

TEST_F(Masks, AnArrayDatasetNamesItsRoles) {
  ASSERT_TRUE(python_succeeds(
      "x = np.arange(120, dtype='uint8').reshape(4, 5, 6); np.savez('all.npz', inputs=x, seg=x, labels=np.zeros(4))"));
  const Value dataset = parse_json(R"({"type": "ArrayDataset", "arrays": "all.npz", "roles": {"seg": "mask"},
      "pipeline": [{"type": "RandomFlip", "flip_prob": 1}, {"type": "Pad", "padding": 1, "pad_val": 7, "seg_pad_val": 7}]})");
  const Batch batch = first_batch("mmcv", dataset, 4);
  EXPECT_THAT(batch.at("seg").sizes(), ElementsAre(4, 7, 8));
  EXPECT_TRUE(batch.at("seg").equal(batch.at("inputs")));
  EXPECT_THAT(failure_of([&] { first_batch("mmcv", dataset, 4, {"data.train.roles.segs=mask"}); }),
              Mentions("\"segs\"", "\"seg\""));
}

}  // namespace
}  // namespace hookline::test
