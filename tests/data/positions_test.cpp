// Every transform in every position, against what fixtures/record_positions.py has recorded, and where no upstream
// has a say: on arrays, and around a user's transform.

#include <hookline/core/json.h>
#include <hookline/data/pipeline.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

Dict listed_images(const std::string& dialect, const Value& pipeline) {
  if (dialect != "easycv") return {{"type", "CustomDataset"}, {"ann_file", "list.txt"}, {"pipeline", pipeline}};
  return {{"type", "ClsDataset"},
          {"data_source", Dict{{"type", "ClsSourceImageList"}, {"list_file", "list.txt"}}},
          {"pipeline", pipeline}};
}

class UpstreamPositions : public Scratch, public testing::WithParamInterface<std::string> {};

TEST_P(UpstreamPositions, AStepGivesUpstreamsPixelsOrIsRefusedByName) {
  const Value recorded = read_pth(source_dir() / concat("tests/fixtures/positions_", GetParam(), ".pth"));
  for (const auto& [name, bytes] : tensors_in(recorded.at("files")))
    write_file(name, {static_cast<const char*>(bytes.data_ptr()), bytes.nbytes()});
  const Value cases = parse_json(recorded.at("cases").text());
  at::Tensor left = recorded.at("pixels").tensor();
  for (const Value& position : cases.list()) {
    const std::string steps = to_json(position.at("pipeline"));
    SCOPED_TRACE(position.at("file").text() + steps);
    write_file("list.txt", position.at("file").text() + " 0\n");
    at::Tensor ours;
    std::string refusal;
    bool is_early = false;
    log_of([&] {
      try {
        ours = first_batch(GetParam(), listed_images(GetParam(), position.at("pipeline")), 1).at("inputs")[0];
      } catch (const Error& error) {
        refusal = error.what();
        is_early = dynamic_cast<const ConfigError*>(&error) != nullptr;
      }
    });
    if (position.at("shape").is_null()) {
      EXPECT_THAT(refusal, Mentions(concat("pipeline.", position.at("pipeline").list().size() - 1), "; "));
      EXPECT_TRUE(is_early || contains(steps, "grayscale")) << refusal;
      continue;
    }
    std::vector<int64_t> shape;
    for (const Value& side : position.at("shape").list()) shape.push_back(value_cast<int64_t>(side));
    const int64_t count = c10::multiply_integers(shape);
    const at::Tensor theirs = left.slice(0, 0, count).view(shape).squeeze(-1);
    left = left.slice(0, count);
    if (!ours.defined() || ours.squeeze(-1).sizes() != theirs.sizes()) {
      ADD_FAILURE() << (ours.defined() ? concat(ours.sizes(), " is not ", theirs.sizes()) : refusal);
      continue;
    }
    const double rounding = 2e-6 * std::max(theirs.abs().max().item<double>(), 1.0);
    EXPECT_LE((ours.squeeze(-1) - theirs).abs().max().item<double>(), rounding);
  }
  EXPECT_EQ(left.numel(), 0);
}

INSTANTIATE_TEST_SUITE_P(, UpstreamPositions, testing::Values("mmcv", "mmengine", "easycv"),
                         [](const auto& info) { return info.param; });

struct ToChannelsFirst : Transform {
  void apply(Sample& sample, Random& /*random*/) const override {
    sample.set("inputs", sample.at("inputs").permute({2, 0, 1}).contiguous());
  }
};

struct Halve : Transform {
  void apply(Sample& sample, Random& /*random*/) const override { sample.set("inputs", sample.at("inputs") / 2); }
};

class Positions : public Scratch {
 protected:
  Positions() {
    registries_->transforms.add<ToChannelsFirst>("ToChannelsFirst");
    registries_->transforms.add<Halve>("Halve");
  }

  Pipeline pipeline_of(const std::string& steps) const {
    return {Config::from(Dict{{"pipeline", parse_json("[" + steps + "]")}}), *registries_};
  }

  at::Tensor after(const std::string& steps, const at::Tensor& image) const {
    Sample sample{{"inputs", image}};
    Random random(0, 0, 0);
    pipeline_of(steps).apply(sample, random);
    return sample.at("inputs");
  }

  static at::Tensor bytes_of_shape(at::IntArrayRef shape) { return (127 + 127 * noise(shape, 1)).to(at::kByte); }

  const std::string flip_ = R"({"type": "RandomFlip", "flip_prob": 1})";
  const std::string pack_ = R"({"type": "PackInputs"})";

 private:
  std::unique_ptr<Registries> registries_ = builtin_registries();
};

TEST_F(Positions, ArraysMayHaveTheirChannelsFirstOrLast) {
  for (const auto& [channels, height, width] :
       {std::array<int64_t, 3>{1, 28, 28}, {3, 8, 6}, {4, 5, 200}, {13, 16, 16}}) {
    const at::Tensor first = bytes_of_shape({channels, height, width});
    EXPECT_TRUE(after(flip_, first).equal(first.flip(2))) << first.sizes();
    for (const at::Tensor& rows : {first, first.permute({1, 2, 0}).contiguous()})
      EXPECT_TRUE(after(flip_ + "," + pack_, rows).equal(first.flip(2))) << rows.sizes();
  }
  const at::Tensor three = bytes_of_shape({3, 3, 3});
  EXPECT_TRUE(after(flip_, three).equal(three.flip(1)));
  const at::Tensor grey = bytes_of_shape({5, 6});
  EXPECT_TRUE(after(flip_ + "," + pack_, grey).equal(grey.flip(1).unsqueeze(0)));
}

TEST_F(Positions, AxesAndRangeAreFollowedThroughAUsersTransform) {
  const at::Tensor image = bytes_of_shape({5, 6, 3});
  EXPECT_TRUE(
      after(R"({"type": "ToChannelsFirst"},)" + flip_ + "," + pack_, image).equal(image.flip(1).permute({2, 0, 1})));
  const at::Tensor three = bytes_of_shape({3, 3, 3});
  EXPECT_TRUE(after(pack_ + R"(,{"type": "Halve"},)" + flip_, three).equal(three.flip(1).permute({2, 0, 1}) / 2));
  const std::string invert = R"({"type": "Invert", "prob": 1})";
  EXPECT_THAT(failure_of([&] { after(R"({"type": "Halve"},)" + invert, image); }),
              Mentions("pipeline.1", "unknown range"));
  EXPECT_THAT(
      failure_of([&] { after(R"({"type": "Normalize", "mean": 1, "std": 2}, {"type": "Halve"},)" + invert, image); }),
      Mentions("pipeline.2", "before Normalize"));
  EXPECT_THAT(
      failure_of([&] { after(R"({"type": "AutoAugment", "policies": [[{"type": "Halve"},)" + invert + "]]}", image); }),
      Mentions("pipeline.0", "unknown range"));
}

TEST_F(Positions, APolicyIsRefusedIfAnyOfItsOperationsWouldBe) {
  EXPECT_THAT(failure_of<ConfigError>([&] {
                pipeline_of(R"({"type": "LoadImageFromFile", "to_float32": true}, {"type": "AutoAugment"})");
              }),
              Mentions("pipeline.1", "to_float32"));
}

TEST_F(Positions, AFillOfBytesAmongNormalizedPixelsGetsAWarning) {
  const std::string normalize = R"({"type": "Normalize", "mean": 1, "std": 2},)";
  for (const char* step : {R"({"type": "RandomErasing"})", R"({"type": "Rotate", "angle": 5})",
                           R"({"type": "Pad", "padding": 1, "pad_val": 114})"}) {
    EXPECT_THAT(log_of([&] { pipeline_of(normalize + step); }), Mentions("pipeline.1", "before Normalize"));
    EXPECT_EQ(log_of([&] { pipeline_of(step); }), "");
  }
  EXPECT_EQ(log_of([&] { pipeline_of(normalize + R"({"type": "RandomErasing", "fill_color": 0})"); }), "");
}

TEST_F(Positions, NoArrayGetsAMessageOfOpenCvsOrLibTorchs) {
  Strings steps{flip_,
                pack_,
                R"({"type": "LoadImageFromFile"})",
                R"({"type": "ImageToTensor", "keys": "img"})",
                R"({"type": "Transpose", "keys": "img", "order": [0, 2, 1]})",
                R"({"type": "Resize", "size": 4})",
                R"({"type": "Resize", "size": 4, "backend": "pillow"})",
                R"({"type": "Resize", "size": 4, "backend": "torch"})",
                R"({"type": "Resize", "size": 4, "interpolation": "area"})",
                R"({"type": "RandomResizedCrop", "size": 4})",
                R"({"type": "RandomCrop", "size": 9, "pad_if_needed": true, "pad_val": [1, 2, 3]})",
                R"({"type": "CenterCrop", "crop_size": 2})",
                R"({"type": "Pad", "padding": 9, "padding_mode": "reflect"})",
                R"({"type": "Normalize", "mean": 1, "std": 2})",
                R"({"type": "ColorJitter", "contrast": 0.5})",
                R"({"type": "ColorJitter", "hue": 0.5})",
                R"({"type": "RandomGrayscale", "gray_prob": 1})",
                R"({"type": "RandomGrayscale", "gray_prob": 1, "channel_weights": [1, 1, 1]})",
                R"({"type": "Lighting", "eigval": [1], "eigvec": [[1], [1], [1]]})",
                R"({"type": "RandomErasing", "erase_prob": 1, "mode": "rand"})",
                R"({"type": "RandAugment", "num_policies": 60, "magnitude_level": 9})",
                R"({"type": "Cutout", "shape": 2, "prob": 1})"};
  for (const char* type : {"Shear", "Sharpness", "ColorTransform"})
    steps.push_back(concat(R"({"prob": 1, "magnitude": 0.3, "type": ")", type, "\"}"));
  const std::vector<std::vector<int64_t>> shapes{{},        {6},       {1, 1},      {0, 6},    {6, 5, 2},
                                                 {6, 5, 4}, {6, 6, 7}, {6, 6, 300}, {3, 6, 5}, {2, 3, 6, 5}};
  int refused = 0;
  for (const std::string& step : steps) {
    for (const std::vector<int64_t>& shape : shapes) {
      for (const at::ScalarType type : {at::kByte, at::kLong, at::kHalf, at::kDouble}) {
        try {
          after(step, bytes_of_shape(shape).to(type));
        } catch (const Error& error) {
          ++refused;
          EXPECT_THAT(error.what(),
                      AllOf(Mentions("pipeline.0", "; "), Not(HasSubstr("OpenCV")), Not(HasSubstr("dim"))))
              << step;
        }
      }
    }
  }
  EXPECT_GT(refused, 0);
}

TEST_F(Positions, ImagesOfUnequalSizesGetAMessageThatNamesThePipeline) {
  write_image_files();
  write_file("list.txt", "plain.jpg 0\nlarge.jpg 0\n");
  const Dict dataset{{"type", "CustomDataset"}, {"ann_file", "list.txt"}};
  const std::string log = log_of(
      [&] { EXPECT_THAT(failure_of([&] { first_batch("mmengine", dataset, 2); }), Mentions("pipeline", "Resize")); });
  EXPECT_THAT(log, HasSubstr("train_dataloader.dataset.pipeline: is missing"));
}

TEST_F(Positions, ALoaderThatCannotStartItsThreadsNamesTheKey) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer needs the whole address space";
#endif
  write_small_recipe({"data.workers_per_gpu=1000"});
  Strings command = hookline_command({"train", "exp.json"});
  // Each thread's stack takes 1 GB of the 64.
  command.insert(command.begin(), {"sh", "-c", R"(ulimit -s 1000000 && ulimit -v 64000000 && exec "$@")", "sh"});
  const Finished run = Process(command).wait();
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.err, Mentions("1000 worker threads", "workers_per_gpu"));
}

}  // namespace
}  // namespace hookline::test
