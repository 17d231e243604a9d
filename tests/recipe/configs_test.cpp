// The recipes in configs/, and what is done with a model afterwards.

#include <span>

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/models/vision/parts.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/images.h>
#include <hookline/tests/support/process.h>

namespace hookline::test {
namespace {

class ShippedConfigs : public Scratch {
 protected:
  ShippedConfigs() {
    write_class_folders("datasets/images/train", {"blue", "green é", "red"}, 4);
    write_class_folders("datasets/images/val", {"blue", "green é", "red"}, 1);
    const Dict backbone{{"type", "ResNet"}, {"depth", 18}};
    Dict weights;
    for (const auto& item : builtin_registries()->backbones.build(Config::from(backbone))->named_parameters())
      weights.set(item.key(), item.value().detach());
    write_pth("resnet18.pth", weights);
  }
};

TEST_F(ShippedConfigs, EachTrains) {
  write_cifar("datasets/cifar10", 10);
  fs::create_directory_symlink(source_dir() / "datasets/fashion-mnist", "datasets/fashion-mnist");
  Strings names = files_in(source_dir() / "configs", ".json");
  std::erase(names, "unet_folders.json");  // The tests of segmentation train it.
  EXPECT_GE(names.size(), 6);
  for (const std::string& name : names) {
    Config config = Config::load(source_dir() / "configs" / name);
    config.set("device", "cpu", "test");
    if (config.has("train_dataloader")) config.set("train_dataloader.batch_size", 2, "test");
    if (name.starts_with("finetune")) config.set("model.backbone.init_cfg.checkpoint", "resnet18.pth", "test");
    if (name.starts_with("finetune")) config.set("model.head.num_classes", 3, "test");
    std::vector<double> losses;
    train(config, [&](Runner& runner) {
      runner.on(Event::after_train_iter, Priority::LOWEST, [&](Runner& now) {
        losses.push_back(now.loss());
        if (losses.size() == 2) now.request_stop("enough");
      });
    });
    EXPECT_THAT(losses, ElementsAre(testing::Lt(10), testing::Lt(INFINITY))) << name;
  }
}

TEST_F(ShippedConfigs, AFineTunedModelIsTestedAndPredicts) {
  const auto run = [](Strings arguments) {
    arguments.insert(arguments.begin() + 1, source_dir() / "configs/finetune_resnet18.json");
    arguments.insert(arguments.end(),
                     {"--cfg-options", "model.head.num_classes=3", "model.backbone.init_cfg.checkpoint=resnet18.pth",
                      "train_dataloader.dataset.pipeline.1.scale=32", "val_dataloader.dataset.pipeline.1.scale=32",
                      "model.backbone.frozen_stages=-1", "train_cfg.max_epochs=20", "train_dataloader.batch_size=6",
                      "train_cfg.val_interval=20", "default_hooks.checkpoint.interval=20", "seed=0"});
    return run_hookline(arguments);
  };
  const Finished trained = run({"train", "--work-dir", "run"});
  ASSERT_EQ(trained.status, 0) << trained.err;
  fs::remove("resnet18.pth");
  const Finished tested = run({"test", "run/latest.pth", "--json"});
  EXPECT_EQ(parse_json(tested.out).at("single-label/f1-score").real(), 100) << tested.err;
  EXPECT_THAT(run({"test", "run/latest.pth", "--nproc", "2"}).out,
              testing::ContainsRegex("^accuracy/top1 +100.0000\n"));

  const Finished predicted = run({"predict", "run/latest.pth", "datasets/images/val", "--json", "--top", "2"});
  const Strings lines = split(predicted.out, '\n');
  ASSERT_GE(lines.size(), 3) << predicted.err;
  for (const std::string& line : std::span(lines).first(3)) {
    const Value row = parse_json(line);
    EXPECT_EQ(row.at("top").list().size(), 2);
    EXPECT_EQ(row.at("top").list()[0].at("class").text(), fs::path(row.at("image").text()).parent_path().filename());
  }
  EXPECT_THAT(run({"predict", "run/latest.pth", "datasets/images/val/red/0.ppm"}).out,
              testing::ContainsRegex("0.ppm\n +[0-9.]+% +2  red\n"));
  EXPECT_THAT(run({"predict", "run/latest.pth", "absent.jpg"}).err, HasSubstr("absent.jpg"));

  fs::remove_all("datasets/images/val/blue");
  EXPECT_THAT(run({"test", "run/latest.pth"}).err, Mentions("val_dataloader", R"(only in training: "blue")"));
  EXPECT_THAT(run({"train", "--work-dir", "again"}).err, Mentions("val_dataloader", R"(only in training: "blue")"));

  write_pth("part.pth", Dict{{"head.fc.bias", at::zeros({3})}});
  EXPECT_THAT(run({"test", "part.pth"}).err, Mentions("part.pth", "lacks some weights"));
  EXPECT_FALSE(fs::exists("work_dirs"));
}

}  // namespace
}  // namespace hookline::test
