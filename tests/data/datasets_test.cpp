#include <hookline/core/json.h>
#include <hookline/data/pipeline.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Datasets = Scratch;

Sample sample_of(const std::string& config, int64_t index) {
  Random random(0, 0, 0);
  return builtin_registries()->datasets.build(Config::from(parse_json(config)))->get(index, random);
}

TEST_F(Datasets, ArraysTrainTheSameHoweverNumpySavedThem) {
  ASSERT_TRUE(python_succeeds(R"(
x, y = np.load("data/x.npy"), np.load("data/y.npy")
np.save("x0.npy", np.asfortranarray(x.astype(">f8")))
np.save("y0.npy", y.astype("uint8")[:, None])
np.lib.format.write_array(open("x1.npy", "wb"), x.reshape(-1, 2, 3), version=(3, 0))
np.save("y1.npy", y.astype(float))
np.save("from_one.npy", y + 1)
np.save("words.npy", np.array(["cat"]))
np.savez("both.npz", x=x)
)"));
  const TensorMap clean = train(small_recipe());
  for (const int i : {0, 1}) {
    EXPECT_EQ(
        distance(
            train(small_recipe({concat("data.train.inputs=x", i, ".npy"), concat("data.train.labels=y", i, ".npy")})),
            clean),
        0);
  }
  const auto failure = [](const std::string& labels) {
    return failure_of([&] { train(small_recipe({"data.train.labels=" + labels})); });
  };
  write_file("cut.npy", read_file("data/y.npy").substr(0, 200));
  EXPECT_THAT(failure("from_one.npy"), Mentions("a label is 3", "from 0"));
  EXPECT_THAT(failure("words.npy"), Mentions("exp.json: data.train", "words.npy", "<U3"));
  EXPECT_THAT(failure("both.npz"), Mentions("both.npz", "numpy.save"));
  EXPECT_THAT(failure("cut.npy"), Mentions("cut.npy", "cut short"));
  EXPECT_THAT(failure("data/y_ragged.npy"), Mentions("83 rows", "80"));
}

TEST_F(Datasets, MnistIsReadPlainOrGzipped) {
  ASSERT_TRUE(python_succeeds(R"(
import gzip, struct
images = struct.pack(">4i", 0x803, 2, 2, 3) + bytes(range(12))
labels = struct.pack(">2i", 0x801, 2) + bytes([7, 9])
open("train-images.idx3-ubyte", "wb").write(images)
open("train-labels-idx1-ubyte", "wb").write(labels)
open("t10k-images-idx3-ubyte.gz", "wb").write(gzip.compress(images))
open("t10k-labels-idx1-ubyte.gz", "wb").write(gzip.compress(labels))
)"));
  const std::string test_split = R"({"type": "FashionMNIST", "data_prefix": ".", "test_mode": true})";
  for (const std::string& config : {std::string(R"({"type": "MNIST", "data_prefix": "."})"), test_split}) {
    EXPECT_EQ(distance(sample_of(config, 1), {{"inputs", at::arange(6, 12)}, {"labels", at::tensor(9)}}), 0);
  }
  fs::resize_file("t10k-images-idx3-ubyte.gz", fs::file_size("t10k-images-idx3-ubyte.gz") - 2);
  EXPECT_THAT(failure_of([&] { sample_of(test_split, 0); }),
              Mentions("t10k-images-idx3-ubyte.gz", "download it again"));
  EXPECT_THAT(failure_of([] { sample_of(R"({"type": "MNIST", "data_prefix": "elsewhere"})", 0); }),
              Mentions("elsewhere", "get_data.sh"));
}

at::Tensor transformed(const std::string& steps, const at::Tensor& image) {
  Sample sample{{"inputs", image}, {"labels", at::tensor(1)}, {"extra", image}};
  Random random(0, 0, 0);
  Pipeline(Config::from(Dict{{"pipeline", parse_json(steps)}}), *builtin_registries()).apply(sample, random);
  EXPECT_EQ(sample.contains("extra"), !contains(steps, "Collect"));
  EXPECT_TRUE(sample.contains("labels"));
  return sample.at("inputs");
}

TEST(Transforms, WorkOnArraysAndLeaveThemAsTheyWere) {
  const at::Tensor image = at::full({9, 7, 3}, 110, at::kByte);
  const at::Tensor result = transformed(R"([{"type": "RandomErasing", "erase_prob": 1, "fill_color": 110},
      {"type": "Resize", "size": [14, -1]}, {"type": "Normalize", "mean": [100, 110, 120], "std": [10, 10, 10]},
      {"type": "ImageToTensor", "keys": ["img"]}, {"type": "ToTensor", "keys": ["gt_label"]}, {"type": "Collect", "keys": ["img"]}])",
                                        image);
  EXPECT_TRUE(result.allclose(at::tensor({1.F, 0.F, -1.F}).view({3, 1, 1}).expand({3, 18, 14})));
  EXPECT_EQ(transformed(R"({"type": "RandomErasing", "erase_prob": 1, "fill_color": 0})", image).min().item<int>(), 0);
  EXPECT_EQ(image.min().item<int>(), 110);
  EXPECT_THAT(failure_of([&] { transformed(R"([{"type": "Normalize", "mean": [1, 2], "std": 1}])", image); }),
              Mentions("pipeline.0", "3 channels"));
}

}  // namespace
}  // namespace hookline::test
