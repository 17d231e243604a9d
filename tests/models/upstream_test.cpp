// Against what fixtures/record_models.py has recorded from mmcls, MMPreTrain and EasyCV.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/images.h>

namespace hookline::test {
namespace {

class UpstreamModels : public Scratch, public testing::WithParamInterface<std::string> {};

void expect_upstreams_start(Runner& runner, const Value& recorded) {
  Strings names;
  for (const Parameter& row : runner.parameters()) names.push_back(row.name);
  ASSERT_EQ(names, split(recorded.at("names").text(), ' '));
  for (const Parameter& row : runner.parameters()) {
    const at::Tensor theirs = recorded.at("starts").tensor()[static_cast<int64_t>(row.index)];
    const auto deviation = theirs[1].item<double>();
    // Five standard errors of a difference between two samples. It is 0 for a constant.
    const double margin = 5 * std::sqrt(2 / static_cast<double>(row.value.numel())) * deviation + 1e-7;
    EXPECT_NEAR(row.value.mean().item<double>(), theirs[0].item<double>(), margin) << row.name;
    EXPECT_NEAR(row.value.std(false).item<double>(), deviation, margin) << row.name;
  }
}

void draw_weights(Runner& runner) {
  Dict weights;
  for (const auto& [name, saved] : runner.parameters().state_dict()) {
    const at::Tensor& tensor = saved.tensor();
    if (!tensor.is_floating_point()) continue;
    const at::Tensor values = noise(tensor.sizes(), std::accumulate(name.begin(), name.end(), 0));
    const bool is_scale = name.ends_with("weight") || name.ends_with("running_var");
    weights.set(name, tensor.dim() > 1 ? values * std::sqrt(3 / static_cast<double>(tensor[0].numel()))
                                       : values / 4 + (is_scale ? 1 : 0));
  }
  runner.parameters().load(weights);
}

void expect_upstreams_gradients(Runner& runner, const Value& recorded) {
  EXPECT_NEAR(runner.loss(), recorded.at("loss").real(), 1e-4);
  const at::Tensor& summaries = recorded.at("gradients").tensor();
  // Some gradients are 0 but for rounding, as of a bias before a norm.
  const double floor = 1e-2 * summaries.select(1, 0).nanmedian().item<double>();
  for (const Parameter& row : runner.parameters()) {
    const at::Tensor theirs = summaries[static_cast<int64_t>(row.index)];
    ASSERT_EQ(row.grad().defined(), !theirs.isnan().any().item<bool>()) << row.name;
    if (!row.grad().defined()) continue;
    std::vector<at::Tensor> ours{row.grad().norm()};
    for (const int seed : {1001, 1002, 1003})
      ours.push_back((row.grad() * noise(row.grad().sizes(), seed)).sum() * std::sqrt(3));
    EXPECT_LE((at::stack(ours) - theirs).abs().max().item<double>(), 1e-4 * (theirs[0].item<double>() + floor))
        << row.name;
  }
}

TEST_P(UpstreamModels, StartAsUpstreamsAndGiveTheirScoresAndGradients) {
  const Value cases = read_pth(source_dir() / concat("tests/fixtures/models_", GetParam(), ".pth"));
  const Dict dataset{{"type", "ArrayDataset"}, {"inputs", "data/x.npy"}, {"labels", "data/y.npy"}};
  for (const Value& recorded : cases.list()) {
    SCOPED_TRACE(recorded.at("model").text());
    const int64_t side = recorded.at("side").integer();
    const Batch batch{{"inputs", noise({4, 3, side, side}, 1000)}, {"labels", at::tensor({0, 3, 4, 3}, at::kLong)}};
    bool has_stepped = false;
    train(one_batch_recipe(GetParam(), parse_json(recorded.at("model").text()), dataset, 4), [&](Runner& runner) {
      expect_upstreams_start(runner, recorded);
      draw_weights(runner);
      EXPECT_TRUE(runner.predict(batch).log().allclose(recorded.at("scores").tensor().log(), 0, 1e-4));
      runner.on(Event::before_train_iter, Priority::NORMAL, [&](Runner& now) {
        for (const Parameter& row : now.parameters()) row.value.set_data(row.value.to(at::kDouble));
        for (const auto& [name, buffer] : now.parameters().buffers())
          buffer.set_data(buffer.is_floating_point() ? buffer.to(at::kDouble) : buffer);
        now.batch() = {{"inputs", batch.at("inputs").to(at::kDouble)}, {"labels", batch.at("labels")}};
        at::manual_seed(7);
      });
      runner.on(Event::before_optimizer_step, Priority::NORMAL, [&](Runner& now) {
        expect_upstreams_gradients(now, recorded);
        has_stepped = true;
      });
    });
    EXPECT_TRUE(has_stepped);
  }
}

INSTANTIATE_TEST_SUITE_P(, UpstreamModels, testing::Values("mmcv", "mmengine", "easycv"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace hookline::test
