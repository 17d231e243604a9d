// Against what fixtures/record_images.py has recorded from mmcls, MMPreTrain, EasyCV and MMSegmentation.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/images.h>

namespace hookline::test {
namespace {

class UpstreamImages : public Scratch, public testing::WithParamInterface<std::string> {
 protected:
  UpstreamImages() { write_image_files(); }

  static List cases_with(const char* key) {
    List cases = read_pth(source_dir() / concat("tests/fixtures/images_", GetParam(), ".pth")).list();
    std::erase_if(cases, [&](const Value& recorded) { return recorded.get(key).is_null(); });
    EXPECT_FALSE(cases.empty());
    return cases;
  }

  /// With the mask as a fourth channel.
  static at::Tensor draw_with_mask(const Value& recorded, int count) {
    std::string mask = "P5 45 36 255\n";
    for (int place = 0; place < 45 * 36; ++place)
      mask += static_cast<char>(place / 45 / 25 * 40 + place % 45 / 18 * 80);
    write_file("photo.pgm", mask);
    write_file("list.txt", join(Strings(count, "photo"), "\n"));
    const Dict dataset{{"type", "BaseSegDataset"},
                       {"img_suffix", ".png"},
                       {"seg_map_suffix", ".pgm"},
                       {"ann_file", "list.txt"},
                       {"data_prefix", Dict{{"img_path", "."}, {"seg_map_path", "."}}},
                       {"pipeline", parse_json(recorded.at("pipeline").text())}};
    const Batch batch = first_batch(split(GetParam(), '_').front(), dataset, count, {"model.dims=[1,200]"});
    return at::cat({batch.at("inputs"), batch.at("labels").unsqueeze(3)}, 3).to(at::kFloat);
  }

  static at::Tensor draw(const Value& recorded, int count) {
    if (GetParam().ends_with("_seg")) return draw_with_mask(recorded, count);
    std::string lines;
    for (int i = 0; i < count; ++i) lines += recorded.at("file").text() + " 0\n";
    write_file("list.txt", lines);
    Dict dataset{{"type", "CustomDataset"}, {"ann_file", "list.txt"}};
    if (GetParam() == "easycv")
      dataset = {{"type", "ClsDataset"},
                 {"data_source", Dict{{"type", "ClsSourceImageList"}, {"list_file", "list.txt"}}}};
    dataset.set("pipeline", parse_json(recorded.at("pipeline").text()));
    return first_batch(GetParam(), dataset, count).at("inputs").to(at::kFloat);
  }
};

TEST_P(UpstreamImages, DeterministicStepsGiveUpstreamsPixels) {
  for (const Value& recorded : cases_with("pixels")) {
    const std::string& steps = recorded.at("pipeline").text();
    SCOPED_TRACE(recorded.at("file").text() + steps);
    const at::Tensor ours = draw(recorded, 1)[0];
    ASSERT_EQ(ours.sizes(), recorded.at("pixels").tensor().sizes());
    const Value& of_opencv4 = recorded.get("opencv4_pixels");
    if (!of_opencv4.is_null() && ours.equal(of_opencv4.tensor().to(at::kFloat))) continue;
    // Builds of OpenCV round their cubic filter differently, and Pillow has another formula for inks.
    const bool may_round = (!contains(steps, "pillow") && GetParam() != "easycv" &&
                            (contains(steps, "bicubic") || contains(steps, "Shear"))) ||
                           (GetParam() == "easycv" && recorded.at("file") == Value("cmyk.jpg"));
    EXPECT_LE((ours - recorded.at("pixels").tensor()).abs().max().item<double>(), may_round ? 1 : 1e-5);
  }
}

TEST_P(UpstreamImages, RandomStepsHaveUpstreamsDistributions) {
  for (const Value& recorded : cases_with("quantiles")) {
    SCOPED_TRACE(recorded.at("pipeline").text());
    const at::Tensor images = draw(recorded, 4000);
    const at::Tensor down = (images.mean({2, 3}) * at::linspace(-1, 1, images.size(1))).mean(1, true);
    const at::Tensor right = (images.mean({1, 3}) * at::linspace(-1, 1, images.size(2))).mean(1, true);
    const at::Tensor measures = at::cat({images.mean({1, 2}), images.std({1, 2}), down, right}, 1).unsqueeze(1);
    // Kolmogorov and Smirnov's distance at upstream's quantiles. Two samples of 4000 exceed 0.05 once in 10,000 times.
    const at::Tensor& quantiles = recorded.at("quantiles").tensor();
    const at::Tensor shares = (at::arange(1, 20) / 20).unsqueeze(1);
    const double slack = contains(recorded.at("pipeline").text(), "hue") ? 1 : 0.1;  // In grey levels.
    EXPECT_LT(((measures < quantiles - slack).to(at::kFloat).mean(0) - shares).max().item<double>(), 0.05);
    EXPECT_LT((shares - (measures <= quantiles + slack).to(at::kFloat).mean(0)).max().item<double>(), 0.05);
  }
}

INSTANTIATE_TEST_SUITE_P(, UpstreamImages, testing::Values("mmcv", "mmengine", "easycv", "mmcv_seg", "mmengine_seg"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hookline::test
