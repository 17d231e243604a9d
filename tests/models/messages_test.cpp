// No option and no data may end in a crash or in LibTorch's own words. Where a message has a remedy, it is tried.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

constexpr const char* kTinyResNet =
    R"(model.backbone={"type": "ResNet", "depth": 10, "stem_channels": 4, "base_channels": 1})";
constexpr const char* kTinyVit = R"(model.backbone={"type": "VisionTransformer", "img_size": 16, "patch_size": 8,
  "arch": {"embed_dims": 8, "num_layers": 1, "num_heads": 2, "feedforward_channels": 8}})";

class ModelMessages : public Scratch {
 protected:
  ModelMessages() {
    write_data("colour", {4, 3, 16, 16});
    write_data("grey", {4, 1, 32, 32});
    write_data("large_grey", {4, 1, 40, 40});
    write_data("five", {5, 3, 16, 16});
    write_data("flat", {4, 6});
  }

  static void write_data(const std::string& name, at::IntArrayRef shape, const at::Tensor& labels = {}) {
    write_pth(name + ".pth",
              Dict{{"inputs", noise(shape, 1)}, {"labels", labels.defined() ? labels : at::arange(shape[0]) % 3}});
  }

  static std::string data(const char* name) { return concat("data.train.arrays=", name, ".pth"); }

  /// One epoch of a ResNet with 8 features.
  static Config recipe(const Strings& overrides) {
    Config config = small_recipe({"runner.max_epochs=1", "checkpoint_config=null", "data.samples_per_gpu=4",
                                  "data.workers_per_gpu=0", "log_level=ERROR"});
    config.set("data.train", Dict{{"type", "ArrayDataset"}, {"arrays", "colour.pth"}}, "exp.json");
    config.set("model", parse_json(R"({"type": "ImageClassifier", "neck": {"type": "GlobalAveragePooling"},
      "head": {"type": "LinearClsHead", "in_channels": 8, "num_classes": 3}})"),
               "exp.json");
    config.override_with(kTinyResNet);
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }

  static Strings both(Strings first, const Strings& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  /// Whether the run fails in our words, with `key` among them, and trains after `remedy`.
  static void expect_advice(const Strings& fault, const std::string& key, const Strings& remedy) {
    SCOPED_TRACE(join(fault, " "));
    EXPECT_THAT(failure_of([&] { train(recipe(fault)); }), AllOf(HasSubstr(key), Not(HasSubstr("the batch has \""))));
    EXPECT_NO_THROW(train(recipe(both(fault, remedy))));
  }

  /// Gives each numeric option that a type lists values from both ends and the middle of the number line.
  template <class Kind>
  static void sweep(const Registry<Kind>& registry, const std::string& type, const std::string& place,
                    const Strings& setting) {
    Strings keys;
    for (const std::string& line : registry.options_of(type)) {
      const std::string key = line.substr(0, line.find(':'));
      if (contains(line, ": integer") || contains(line, ": number") || contains(line, ": list")) keys.push_back(key);
    }
    ASSERT_FALSE(keys.empty()) << type;
    std::erase_if(keys, [](const std::string& key) { return key == "init_cfg" || contains(key, "augments"); });
    sweep(place, keys, setting);
  }

  static void sweep(const std::string& place, const Strings& keys, const Strings& setting) {
    ASSERT_NO_THROW(train(recipe(setting))) << join(setting, " ");
    for (const std::string& key : keys) {
      for (const char* value : {"0", "-1", "-2147483648", "2147483647", "1e-300", "1e300", "-1e300", "[]",
                                "[0,0,0,0,0]", "[2147483647,2147483647,2147483647,2147483647,2147483647]"}) {
        const std::string assignment = concat(place, '.', key, '=', value);
        try {
          train(recipe(both(setting, {assignment})));
        } catch (const Error& error) {
          if (key == "out_indices" && contains(error.what(), "in_channels")) continue;  // A stage of another width.
          EXPECT_THAT(error.what(), HasSubstr(split(key, '.').back())) << assignment;
        }
      }
    }
  }

  const std::unique_ptr<Registries> all_ = builtin_registries();
};

TEST_F(ModelMessages, EveryNumberOfABackboneWorksOrIsRefusedByItsKey) {
  const std::string place = "model.backbone";
  sweep(all_->backbones, "ResNet", place, {});
  sweep(all_->backbones, "VGG", place,
        {R"(model.backbone={"type": "VGG", "depth": 11, "num_stages": 1})", "model.head.in_channels=64"});
  sweep(all_->backbones, "MobileNetV2", place,
        {R"(model.backbone={"type": "MobileNetV2", "widen_factor": 0.1, "out_indices": 0})"});
  sweep(all_->backbones, "VisionTransformer", place, {kTinyVit, "model.neck=null"});
  sweep(place + ".arch", {"embed_dims", "num_layers", "num_heads", "feedforward_channels"},
        {kTinyVit, "model.neck=null"});
  sweep(place + ".norm_cfg", {"num_groups", "eps"}, {R"(model.backbone.norm_cfg={"type": "GN", "num_groups": 1})"});
}

TEST_F(ModelMessages, EveryOtherNumberOfAModelWorksOrIsRefusedByItsKey) {
  sweep(all_->models, "MLP", "model", {R"(model={"type": "MLP", "dims": [6, 4, 3]})", data("flat")});
  sweep("model.act_cfg", {"negative_slope"},
        {R"(model={"type": "MLP", "dims": [6, 4, 3], "act_cfg": {"type": "LeakyReLU"}})", data("flat")});
  sweep(all_->necks, "GlobalAveragePooling", "model.neck", {});
  sweep(all_->necks, "ClsBatchNormNeck", "model.neck",
        {kTinyVit, R"(model.neck={"type": "ClsBatchNormNeck", "input_features": 8})"});
  sweep(all_->heads, "GreedyHashHead", "model.head",
        {"model.head.type=GreedyHashHead", "model.head.bit=4", "model.head.cal_acc=true"});
  sweep("model.head", {"hidden_dim"}, {"model.head.type=VisionTransformerClsHead"});
  for (const char* mode : {"original", "multi_label"}) {
    sweep(all_->losses, "LabelSmoothLoss", "model.head.loss",
          {R"(model.head.loss={"type": "LabelSmoothLoss", "label_smooth_val": 0.1})",
           concat("model.head.loss.mode=", mode)});
  }
  sweep("model.data_preprocessor", {"pad_size_divisor", "pad_value", "num_classes", "std"},
        {R"(model.data_preprocessor={"mean": 0, "std": 1, "pad_size_divisor": 5})"});
  for (const char* type : {"Mixup", "CutMix"}) {
    sweep("model.train_cfg.augments", {"alpha", "num_classes", "prob", "cutmix_minmax"},
          {"model.train_cfg.augments.alpha=1", concat("model.train_cfg.augments.type=", type)});
  }
  const OrderedMap<Strings> rules{{"Constant", {"val", "bias", "bias_prob"}},
                                  {"Normal", {"mean", "std"}},
                                  {"TruncNormal", {"mean", "std", "a", "b"}},
                                  {"Uniform", {"a", "b"}},
                                  {"Xavier", {"gain"}},
                                  {"Kaiming", {"a"}}};
  for (const auto& [type, keys] : rules) {
    sweep("model.head.init_cfg", keys,
          {"model.head.init_cfg.layer=Linear", "model.head.init_cfg.type=" + type,
           type == "Constant" ? "model.head.init_cfg.val=1" : "seed=1"});
  }
}

TEST_F(ModelMessages, EveryNumberOfAnOptimizerWorksOrIsRefusedByItsKey) {
  for (const std::string& type : all_->optimizers.names()) {
    sweep(all_->optimizers, type, "optimizer",
          {R"(model={"type": "MLP", "dims": [6, 3]})", data("flat"), "data.samples_per_gpu=2",
           R"(optimizer={"lr": 0.1})", "optimizer.type=" + type,
           type == "SGD" || type == "Adam" || type == "AdamW" ? "optimizer.fused=false" : "seed=1"});
  }
  expect_advice({R"(optimizer={"type": "RMSprop", "lr": 1e30, "paramwise_cfg": {"bias_lr_mult": 1e30}})"}, "lr",
                {"optimizer.lr=1e-32"});
}

TEST_F(ModelMessages, ABackboneThatDoesNotFitItsDataSaysWhatDoes) {
  const std::string vgg = R"(model.backbone={"type": "VGG", "depth": 11})";
  const Strings lenet{
      R"(model={"type": "ImageClassifier", "backbone": {"type": "LeNet5", "num_classes": 3}, "head": {"type": "ClsHead"}})"};
  expect_advice({data("grey")}, "in_channels", {"model.backbone.in_channels=1"});
  expect_advice({vgg, "model.backbone.num_stages=1", "model.head.in_channels=64", data("grey")}, "color_type",
                {data("colour")});
  expect_advice({vgg, "model.head.in_channels=512"}, "ceil_mode", {"model.backbone.ceil_mode=true"});
  expect_advice(both(lenet, {data("large_grey")}), "Resize", {data("grey")});
  expect_advice(lenet, "color_type", {data("grey")});
  expect_advice({"model.backbone.deep_stem=true", "model.backbone.stem_channels=1"}, "stem_channels",
                {"model.backbone.stem_channels=2"});
  expect_advice({R"(model.backbone.norm_cfg={"type": "GN", "num_groups": 3})"}, "norm_cfg.num_groups",
                {"model.backbone.norm_cfg.num_groups=1"});
  expect_advice({R"(model.backbone.init_cfg={"type": "Xavier", "layer": "BatchNorm2d"})"}, "init_cfg.layer",
                {"model.backbone.init_cfg.layer=Conv2d"});
  expect_advice({kTinyVit, "model.neck=null", "model.backbone.num_classes=8", "model.backbone.out_type=featmap"},
                "out_type", {"model.backbone.out_type=cls_token"});
  expect_advice({data("flat"), R"(model.train_cfg.augments={"type": "CutMix", "alpha": 1})"}, "CutMix",
                {data("colour")});
  EXPECT_NO_THROW(
      train(recipe({"model.backbone.dilations=[1024,1,1024,1024]", "model.backbone.strides=[1024,1,1024,1]"})));
}

TEST_F(ModelMessages, ANeckOrAHeadThatDoesNotFitSaysWhatDoes) {
  const std::string norm_neck = R"(model.neck={"type": "ClsBatchNormNeck", "input_features": 5})";
  expect_advice({"model.head.in_channels=5"}, "in_channels to 8", {"model.head.in_channels=8"});
  expect_advice({"model.neck=null"}, "GlobalAveragePooling", {"model.neck.type=GlobalAveragePooling"});
  expect_advice({"model.neck=null", R"(model.head={"type": "ClsHead"})"}, "GlobalAveragePooling",
                {"model.neck.type=GlobalAveragePooling"});
  expect_advice({norm_neck}, "GlobalAveragePooling", {R"(model.neck={"type": "GlobalAveragePooling"})"});
  expect_advice({kTinyVit, norm_neck}, "input_features to 8", {"model.neck.input_features=8"});
  expect_advice({kTinyVit, "model.neck=null", "model.backbone.out_type=raw"}, "out_type",
                {"model.backbone.out_type=avg_featmap"});
  expect_advice({kTinyVit, "model.neck=null", "model.head.type=DeiTClsHead"}, "DistilledVisionTransformer",
                {"model.backbone.type=DistilledVisionTransformer"});
  expect_advice({"model.head.fc_name=a.b"}, "fc_name", {"model.head.fc_name=a"});
  expect_advice({"model.part_suffix=.a"}, "part_suffix", {"model.part_suffix=_a"});
}

TEST_F(ModelMessages, LabelsThatDoNotFitSayWhatDoes) {
  write_data("soft", {4, 3, 16, 16}, at::full({4, 5}, 0.2));
  write_pth("unlabelled.pth", Dict{{"inputs", noise({4, 3, 16, 16}, 1)}});
  expect_advice({data("soft")}, "num_classes", {"model.head.num_classes=5"});
  expect_advice({data("unlabelled")}, "\"labels\"", {data("colour")});
  expect_advice({"model.head.num_classes=2"}, "num_classes", {"model.head.num_classes=3"});
  expect_advice({"model.head.loss.class_weight=[1,2]"}, "loss.class_weight", {"model.head.loss.class_weight=[1,2,3]"});
  expect_advice({"model.head.loss.use_sigmoid=true", "model.head.loss.pos_weight=[1,2]"}, "loss.pos_weight",
                {"model.head.loss.pos_weight=2"});
}

TEST_F(ModelMessages, DataOfEveryTypeTrains) {
  for (const c10::ScalarType type : {at::kHalf, at::kBFloat16, at::kDouble}) {
    for (const Strings& model : {Strings{}, Strings{R"(model={"type": "MLP", "dims": [768, 3]})"}}) {
      EXPECT_NO_THROW(train(recipe(model), [&](Runner& runner) {
        runner.on(Event::before_train_iter, Priority::NORMAL, [&](Runner& now) {
          for (auto& [name, field] : now.batch()) field = field.to(type);
        });
      })) << type;
    }
  }
}

TEST_F(ModelMessages, ALastBatchOfOneNamesDropLast) {
  write_data("five_flat", {5, 6});
  const Strings remedy{"data.train_dataloader.drop_last=true"};
  for (const char* norm : {"BN", "SyncBN"})
    expect_advice({data("five"), concat("model.backbone.norm_cfg.type=", norm)}, "drop_last", remedy);
  for (const char* norm : {"BN1d", "SyncBN"}) {
    expect_advice(
        {data("five_flat"), R"(model={"type": "MLP", "dims": [6, 4, 3]})", concat("model.norm_cfg.type=", norm)},
        "drop_last", remedy);
  }
  expect_advice({data("five"), kTinyVit, R"(model.neck={"type": "ClsBatchNormNeck", "input_features": 8})"},
                "drop_last", remedy);

  write_data("ten", {10, 3, 16, 16});
  write_file("exp.json", to_json(recipe({data("ten"), "sync_bn=true"}).peek()));
  EXPECT_THAT(run_hookline({"train", "exp.json", "--nproc", "2"}).err, HasSubstr("drop_last"));
}

TEST_F(ModelMessages, AnOperatorsComplaintInAUsersModelComesWithTheBatch) {
  torch::nn::Linear linear(5, 3);
  Runner runner(adapt_module(
                    linear.ptr(), [](const Batch&) { return Losses(); },
                    [&](const Batch& batch) { return linear(batch.at("inputs")); }),
                {.length = {1}});
  EXPECT_THAT(failure_of([&] { runner.predict({{"inputs", at::zeros({2, 6})}}); }),
              Mentions("\"inputs\" of Float [2, 6]", "pipeline"));
}

TEST_F(ModelMessages, RunningOutOfMemoryNamesWhatToLower) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer's allocator ends the process instead";
#endif
  // Each is larger than the address space, so no machine starts to fill it.
  expect_advice({R"(model={"type": "MLP", "dims": [6, 1e17, 3]})", data("flat")}, "model.dims: out of memory",
                {"model.dims.1=4"});
  expect_advice({R"(model={"type": "MLP", "dims": [6, 4e18, 3]})", data("flat")}, "model.dims: out of memory",
                {"model.dims.1=4"});
  EXPECT_THAT(
      failure_of([] {
        train(recipe({"model.backbone.depth=50", "model.backbone.groups=9e6", "model.backbone.width_per_group=1e7"}));
      }),
      HasSubstr("model.backbone.width_per_group: out of memory"));

  const auto exhaust = [] { return at::empty({int64_t{1} << 58}); };
  const std::vector<std::function<void(Runner&)>> actions{
      [&](Runner&) { exhaust(); }, [](Runner&) { throw std::bad_alloc(); },
      [&](Runner& now) {
        now.parameters().begin()->value.register_hook([&](const at::Tensor&) { return exhaust(); });
      }};
  for (const auto& action : actions) {
    EXPECT_THAT(failure_of([&] {
                  train(recipe({}),
                        [&](Runner& runner) { runner.on(Event::before_train_iter, Priority::NORMAL, action); });
                }),
                Mentions("out of memory", "samples_per_gpu or batch_size"));
  }
}

}  // namespace
}  // namespace hookline::test
