// What the image models do in training, beyond one forward and backward pass.

#include <hookline/core/json.h>
#include <hookline/core/metric.h>
#include <hookline/formats/pth.h>
#include <hookline/models/vision/parts.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

constexpr const char* kSmallVit = R"({"type": "ImageClassifier",
  "backbone": {"type": "VisionTransformer", "img_size": 16, "patch_size": 4,
               "arch": {"embed_dims": 16, "num_layers": 3, "num_heads": 2, "feedforward_channels": 32}},
  "head": {"type": "GreedyHashHead", "in_channels": 16, "bit": 8, "num_classes": 3, "alpha": 0.01},
  "data_preprocessor": {"mean": 127.5, "std": 127.5}})";
constexpr const char* kSmallResNet = R"({"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
  "backbone": {"type": "ResNet_CIFAR", "depth": 10, "stem_channels": 4, "base_channels": 4, "drop_path_rate": 0.3},
  "head": {"type": "LinearClsHead", "in_channels": 32, "num_classes": 3}, "data_preprocessor": {"mean": 127.5, "std": 127.5}})";

class ImageTraining : public Scratch {
 protected:
  ImageTraining() { write_class_folders("images", {"a", "b", "c"}, 8, 16); }

  static Strings recipe_of(const char* model, const Strings& more = {}) {
    Strings overrides{
        concat("model=", to_json(parse_json(model))), "runner.max_epochs=2",
        R"(data.train={"type": "CustomDataset", "data_prefix": "images", "pipeline": [{"type": "RandomFlip"}, {"type": "PackInputs"}]})"};
    overrides.insert(overrides.end(), more.begin(), more.end());
    return overrides;
  }

  static Config fresh(const char* model, const Strings& more = {}) {
    Config config = small_recipe();
    config.set("model", nullptr, "test");
    config.set("data.train", nullptr, "test");
    for (const std::string& assignment : recipe_of(model, more)) config.override_with(assignment);
    return config;
  }
};

TEST_F(ImageTraining, AViTUnderFsdpEqualsDdpAndItsTokensAreNotDecayed) {
  write_file(
      "exp.json",
      to_json(
          fresh(
              kSmallVit,
              {R"(optimizer.paramwise_cfg={"custom_keys": {".cls_token": {"decay_mult": 0}, ".pos_embed": {"decay_mult": 0}}})",
               "optimizer_config.grad_clip.max_norm=1", "checkpoint_config.interval=2"})
              .peek()));
  const TensorMap ddp = all_tensors(train_job(kDdp, "ddp"));
  EXPECT_LT(distance(all_tensors(train_job(kFsdp, "fsdp")), ddp), 1e-5);
  EXPECT_LT(distance(all_tensors(train_job(kFsdp, "recomputed", {"model.backbone.with_cp=true"})), ddp), 1e-5);
  EXPECT_LT(distance(all_tensors(train_job(kDdp, "recomputed_ddp", {"model.backbone.with_cp=true"})), ddp), 1e-5);

  // Without a loss, decay is all that moves the weights.
  const Strings still{"model.head.loss.loss_weight=0", "model.head.alpha=0", "optimizer.weight_decay=0.5"};
  const Value start = read_pth("fsdp/latest.pth").at("state_dict");
  Strings decaying = still;
  decaying.emplace_back("load_from=fsdp/latest.pth");
  for (const auto& [name, end] : tensors_in(train_job(kFsdp, "decayed", decaying).at("state_dict")))
    EXPECT_EQ(end.equal(start.at(name).tensor()), name.ends_with(".cls_token") || name.ends_with(".pos_embed")) << name;
}

TEST_F(ImageTraining, ConvolutionalBlocksUnderFsdpEqualDdp) {
  for (const auto& [backbone, width] :
       {std::pair{R"("ResNetV1d", "depth": 10, "base_channels": 4, "frozen_stages": 1)", 32},
        {R"("VGG", "depth": 11, "num_stages": 2, "with_cp": true)", 128},
        {R"("MobileNetV2", "widen_factor": 0.1, "out_indices": 2, "with_cp": true)", 8}}) {
    const Strings options{"model.backbone=null", concat(R"(model.backbone={"type": )", backbone, "}"),
                          "optimizer.lr=0.001",  concat("model.head.in_channels=", width),
                          "runner.max_epochs=1", "find_unused_parameters=true"};
    write_file("exp.json", to_json(fresh(kSmallResNet, options).peek()));
    EXPECT_LT(distance(all_tensors(train_job(kFsdp, "fsdp")), all_tensors(train_job(kDdp, "ddp"))), 1e-5) << backbone;
  }
}

TEST_F(ImageTraining, AnMmengineCommandMayHaveAnythingForItsUnreadSeed) {
  const Value dataset = fresh(kSmallVit).peek().at("data").at("train");
  write_file("exp.json", to_json(one_batch_recipe("mmengine", parse_json(kSmallVit), dataset, 4).peek()));
  const Finished job = run_hookline({"train", "exp.json", "--nproc", "2", "--no-validate", "--amp", "--cfg-options",
                                     "seed=42+deterministic", "model_wrapper_cfg.type=MMFullyShardedDataParallel"});
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.err, Mentions("seed", "--deterministic"));
}

TEST_F(ImageTraining, RecomputingChangesNoWeightStatisticOrRandomDraw) {
  for (const auto& [model, option] : {std::pair{kSmallResNet, "seed=1"}, {kSmallVit, "model.backbone.drop_rate=0.2"}}) {
    for (const bool is_mixed : {false, true}) {
      const RecipeOptions options{.mixed_precision = is_mixed};
      EXPECT_EQ(distance(train(fresh(model, {option}), nullptr, options),
                         train(fresh(model, {option, "model.backbone.with_cp=true"}), nullptr, options)),
                0)
          << option << is_mixed;
    }
  }
}

TEST_F(ImageTraining, MixedBatchesResumeExactlyAtEveryLevel) {
  for (const char* model : {kSmallResNet, kSmallVit}) {
    for (const char* level : {"O0", "O1", "O2", "O3"}) {
      Strings options{R"(model.train_cfg.augments=[{"type": "Mixup", "alpha": 1}, {"type": "CutMix", "alpha": 1}])",
                      "optimizer_config.type=AMPFP16OptimizerHook", concat("optimizer_config.opt_level=", level),
                      "optimizer_config.loss_scale=8", "checkpoint_config.interval=1"};
      const TensorMap whole = train(fresh(model, options));
      options.emplace_back("resume_from=run/epoch_1.pth");
      EXPECT_EQ(distance(train(fresh(model, options)), whole), 0) << level;
    }
  }
}

TEST(GreedyHashHead, PassesTheGradientStraightThroughTheSign) {
  const auto head = builtin_registries()->heads.build(
      {{"type", "GreedyHashHead"}, {"in_channels", 4}, {"bit", 6}, {"num_classes", 3}, {"alpha", 0.5}});
  const auto weights = head->named_parameters();
  const at::Tensor features = noise({5, 4}, 0).requires_grad_();
  const at::Tensor labels = at::tensor({0, 1, 2, 0, 1}, at::kLong);
  const Losses losses = head->loss(features, labels);
  (losses.at("loss_cls") + losses.at("loss_hash")).backward();

  const at::Tensor h = at::linear(features, weights["hash_layer.weight"], weights["hash_layer.bias"]).detach();
  const at::Tensor scores = at::linear(h.sign(), weights["fc.weight"], weights["fc.bias"]);
  EXPECT_TRUE(losses.at("loss_cls").allclose(at::cross_entropy_loss(scores, labels)));
  EXPECT_TRUE(losses.at("loss_hash").allclose(0.5 * (h.abs() - 1).abs().pow(3).mean()));
  const at::Tensor of_h = (scores.softmax(1) - at::one_hot(labels)).mm(weights["fc.weight"]) / 5 +
                          1.5 * (h.abs() - 1) * (h.abs() - 1).abs() * h.sign() / 30;
  EXPECT_TRUE(features.grad().allclose(of_h.mm(weights["hash_layer.weight"]), 1e-4, 1e-7));
}

/// Keeps what the mixer hands to the loss.
struct MixedBatch final : Backbone, Loss {
  at::Tensor forward(const at::Tensor& inputs) override { return (images = inputs).mean({2, 3}); }
  at::Tensor compute(const at::Tensor& scores, const at::Tensor& labels) const override {
    shares = labels;
    return scores.sum();
  }

  at::Tensor images;
  mutable at::Tensor shares;
};

TEST(BatchMixer, LabelsHaveTheSharesThatThePixelsHave) {
  const auto registries = builtin_registries();
  auto seen = std::make_shared<MixedBatch>();
  const auto give = [&](const Config& /*config*/, const Registries& /*all*/) { return [&] { return seen; }; };
  registries->backbones.add("Seen", give);
  registries->losses.add("Seen", give);
  // Image i is 1 in channel i, and of class i.
  const Batch batch{{"inputs", at::eye(3).view({3, 3, 1, 1}).repeat({1, 1, 40, 40})}, {"labels", at::arange(3)}};
  at::manual_seed(0);
  // Beta(0.5, 0.5) has the mean 1/2. A box that the edges cut keeps 1 - E[(s - s^2/4)^2] = 0.677, s^2 being uniform.
  for (const auto& [augment, mean_share] :
       {std::pair{R"("BatchMixup", "alpha": 0.5, "prob": 0.5)", 0.75}, {R"("CutMix", "alpha": 1)", 0.69}}) {
    const auto model = registries->models.build(Config::from(parse_json(concat(
        R"({"type": "ImageClassifier", "backbone": {"type": "Seen"}, "head": {"type": "ClsHead", "loss": {"type": "Seen"}},
            "train_cfg": {"pairing": "reverse", "augments": {"num_classes": 3, "type": )",
        augment, "}}}"))));
    double sum = 0;
    for (int i = 0; i < 2000; ++i) {
      model->loss(batch);
      ASSERT_TRUE(seen->shares.allclose(seen->images.mean({2, 3}), 0, 1e-5));
      sum += seen->shares[0][0].item<double>();
    }
    EXPECT_NEAR(sum / 2000, mean_share, 0.025) << augment;
  }
}

TEST(SingleLabelMetric, GivesPrecisionRecallAndF1) {
  const auto score = [](const Config& options) {
    const auto metric = builtin_registries()->metrics.build(options.with_default("type", "SingleLabelMetric"));
    metric->add(at::eye(3).index({at::tensor({0, 0, 1})}), {{"labels", at::tensor({0, 1, 1})}});
    metric->add(at::eye(3).index({at::tensor({0})}) / 2, {{"labels", at::tensor({2})}});
    return metric->finish();
  };
  const Scalars macro = score({});
  EXPECT_NEAR(macro.at("precision"), (100.0 / 3 + 100 + 0) / 3, 1e-9);
  EXPECT_NEAR(macro.at("recall"), (100.0 + 50 + 0) / 3, 1e-9);
  EXPECT_NEAR(macro.at("f1-score"), (50 + 200.0 / 3 + 0) / 3, 1e-9);
  EXPECT_NEAR(score({{"average", "micro"}, {"thrs", 0.6}}).at("precision_micro"), 200.0 / 3, 1e-9);
  EXPECT_EQ(score({{"average", nullptr}, {"items", "support"}}).at("support_classwise_1"), 2);
}

}  // namespace
}  // namespace hookline::test
