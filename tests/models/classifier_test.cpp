#include <hookline/core/json.h>
#include <hookline/core/metric.h>
#include <hookline/formats/pth.h>
#include <hookline/models/vision/parts.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Classifier = Scratch;

TEST_F(Classifier, LeNetGivesPyTorchsLossAndGradients) {
  const std::shared_ptr<Model> model = builtin_registries()->models.build(Config::from(parse_json(R"({
    "type": "ImageClassifier", "backbone": {"type": "LeNet5", "num_classes": 3},
    "head": {"type": "ClsHead", "cal_acc": true, "loss": {"loss_weight": 2, "class_weight": [1, 2, 3]}}})")));
  ParameterTable table(*model, at::kCPU, model->prefers_channels_last());
  const Batch batch{{"inputs", at::randn({5, 1, 32, 32})}, {"labels", at::tensor({0, 1, 2, 2, 1}, at::kLong)}};
  const Losses losses = model->loss(batch);
  losses.at("loss").backward();
  write_pth("ours.pth", List{table.state_dict(), batch.at("inputs"), batch.at("labels"), losses.at("loss"),
                             losses.at("top-1"), table.at("backbone.features.0.weight").grad()});
  EXPECT_TRUE(python_succeeds(R"(
from torch import nn
weights, inputs, labels, loss, top1, gradient = torch.load("ours.pth")
model = nn.Module()
model.backbone = net = nn.Module()
net.features = nn.Sequential(nn.Conv2d(1, 6, 5), nn.Tanh(), nn.AvgPool2d(2), nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2),
                             nn.Conv2d(16, 120, 5), nn.Tanh())
net.classifier = nn.Sequential(nn.Linear(120, 84), nn.Tanh(), nn.Linear(84, 3))
model.load_state_dict(weights)
scores = net.classifier(net.features(inputs).flatten(1))
expected = 2 * nn.functional.cross_entropy(scores, labels, torch.tensor([1.0, 2, 3]), reduction="none").mean()
expected.backward()
torch.testing.assert_close((loss, top1, gradient), (expected, 100 * (scores.argmax(1) == labels).float().mean(), net.features[0].weight.grad))
)"));
}

TEST_F(Classifier, OneLogitWithASigmoidScoresTwoClasses) {
  const auto head = builtin_registries()->heads.build(
      {{"type", "LinearClsHead"}, {"in_channels", 4}, {"num_classes", 1}, {"loss", Dict{{"use_sigmoid", true}}}});
  const at::Tensor features = at::randn({6, 4});
  const at::Tensor labels = at::arange(6) % 2;
  const TensorMap outputs = head->predict_outputs(features);
  const at::Tensor second = outputs.at("logits").sigmoid();
  EXPECT_TRUE(outputs.at("predictions").allclose(at::cat({1 - second, second}, 1)));
  EXPECT_TRUE(head->loss(features, labels)
                  .at("loss")
                  .allclose(at::binary_cross_entropy(second.flatten(), labels.to(at::kFloat))));
}

TEST(Accuracy, CountsEverySampleOnceAndStartsAfresh) {
  const auto accuracy = builtin_registries()->metrics.build({{"type", "Accuracy"}, {"topk", List{1, 2, 5}}});
  const at::Tensor scores = at::tensor({0.5, 0.3, 0.2});
  accuracy->add(scores.expand({3, 3}), {{"labels", at::arange(3)}});
  accuracy->add(scores.unsqueeze(0) * NAN, {{"labels", at::arange(1)}});
  EXPECT_THAT(accuracy->finish(), ElementsAre(testing::Pair("accuracy_top-1", 25), testing::Pair("accuracy_top-2", 50),
                                              testing::Pair("accuracy_top-5", 75)));
  accuracy->add(scores.unsqueeze(0), {{"labels", at::arange(1)}});
  EXPECT_EQ(accuracy->finish().at("accuracy_top-1"), 100);
}

}  // namespace
}  // namespace hookline::test
