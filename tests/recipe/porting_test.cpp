// Python recipes, mmengine's dialect, and what `hookline check` says.

#include <hookline/core/json.h>
#include <hookline/formats/pth.h>
#include <hookline/recipe/python_recipe.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using PythonRecipes = Scratch;

std::string values_of(const std::string& file) { return to_json(load_recipe(file).peek()); }

TEST_F(PythonRecipes, BasesAreMergedInOrderAndNumbersKeepTheirKind) {
  fs::create_directories("repo/configs/deep");
  write_file("repo/configs/base.py",
             "import os\nz = dict(a=1, b=dict(c=2.0), d=(1, 2))\nkeys = [0]\ndef helper(): pass\n");
  write_file("repo/configs/deep/other.json", R"({"y": {"old": 1}})");
  write_file("repo/configs/deep/exp.py", R"(
_base_ = ['configs/base.py', 'other.json']
print('this is no value')
copied = {{ _base_.keys }}
_base_.z.b.c *= 2
name = '{{ fileBasenameNoExtension }}' + "{{$HOOKLINE_UNSET:-1}}"
y = dict(_delete_=True, new=[i * i for i in range(3)])
z = dict(a=_base_.z.a + 1, e=float('inf'))
)");
  EXPECT_EQ(values_of("repo/configs/deep/exp.py"),
            to_json(parse_json(
                R"({"z": {"a": 2, "b": {"c": 4.0}, "d": [1, 2], "e": Infinity}, "keys": [0], "y": {"new": [0, 1, 4]},
                                   "copied": [0], "name": "exp-1"})")));
}

TEST_F(PythonRecipes, ReadBaseAndImportedTypesNeedNoPackage) {
  fs::create_directories("models");
  write_file("base.py", "from torch.optim import SGD\noptimizer = dict(type=SGD, lr=0.1, more=dict(a=1))\n");
  write_file("models/exp.py", R"(
from mmengine.config import read_base
with read_base():
    from ..base import *
import mmpretrain.models as models
from torch.nn import BatchNorm2d
from my_project.necks import Neck
optimizer.update(lr=0.2, more=dict(b=2))
model = dict(type=models.MLP, also=SGD, norm=BatchNorm2d, neck=dict(type=Neck))
)");
  EXPECT_EQ(values_of("models/exp.py"), to_json(parse_json(
                                            R"({"optimizer": {"type": "SGD", "lr": 0.2, "more": {"a": 1, "b": 2}},
              "model": {"type": "MLP", "also": "SGD", "norm": "BN", "neck": {"type": "my_project.necks.Neck"}}})")));
}

TEST_F(PythonRecipes, AFaultNamesTheFileAndTheLineOrKey) {
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"a = 1\nb = c", "exp.py: line 2: NameError"},
           {"a = (", "SyntaxError"},
           {"_base_ = 'gone.py'", "exp.py: _base_: cannot find gone.py"},
           {"_base_ = 'exp.py'", "a cycle of bases"},
           {"a = dict(b=object())", "exp.py: a.b: an object of type object cannot be written"},
           {"a = []\na.append(a)", "contains itself"},
           {"raise SystemExit(0)", "SystemExit"},
           {"a = 'x' * 9_000_000", "limit of 8 MiB"}}) {
    write_file("exp.py", text);
    EXPECT_THAT(failure_of<ConfigError>([] { load_recipe("exp.py"); }), HasSubstr(complaint));
  }
}

TEST_F(PythonRecipes, TheCommandTrainsOneAsItTrainsItsJson) {
  write_small_recipe();
  write_file("recipe.py", "_base_ = 'exp.json'\noptimizer = dict(lr=0.05)\n");
  write_file("json.py", "raise Exception('a file in the working folder was imported')");
  ASSERT_EQ(run_hookline({"convert", "recipe.py", "-o", "converted.json"}).status, 0);
  EXPECT_EQ(run_hookline({"convert", "recipe.py"}).out, read_file("converted.json"));
  EXPECT_EQ(run_hookline({"convert", "recipe.py", "-o", "recipe.py"}).status, 2);
  write_file("bases/far.json", R"({"a": 1})");
  write_file("bases/near.py", "_base_ = 'far.json'");
  write_file("top.py", "_base_ = 'bases/near.py'");
  write_file("top.json", R"({"_base_": "top.py"})");
  for (const char* top : {"top.py", "top.json"})
    EXPECT_THAT(run_hookline({"convert", top, "-o", "./bases/far.json"}).err, Mentions("far.json", "a base of it"));
  ASSERT_EQ(run_hookline({"train", "recipe.py"}).status, 0);
  const TensorMap from_python = tensors_in(read_pth("run/latest.pth").at("state_dict"));
  EXPECT_EQ(distance(train(Config::load("converted.json")), from_python), 0);
  EXPECT_GT(distance(train(small_recipe()), from_python), 1e-3);
}

using Variables = Scratch;

TEST_F(Variables, AreResolvedAfterOverridesAndComputed) {
  Config config =
      Config::from(parse_json(R"json({"n": 1, "s": "run", "l": [4, {"x": "${n}"}], "copy": "${l}", "path": "${s}/${n}",
      "sum": "int(${l.0} / 3) + 2 ** ${n} * -(1 - ${l.1.x})", "half": "${n} / 2", "floor": "-${n} // 2"})json"));
  config.override_with("n=3");
  config.resolve_variables();
  EXPECT_EQ(to_json(config.peek()),
            to_json(parse_json(R"({"n": 3, "s": "run", "l": [4, {"x": 3}], "copy": [4, {"x": 3}], "path": "run/3",
      "sum": 17, "half": 1.5, "floor": -2})")));
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"${b}", "cycle"}, {"${c}", "the config has no \"c\""}, {"${a} / 0", "is not arithmetic"}}) {
    EXPECT_THAT(failure_of<ConfigError>([&, &given = text] { Config{{"a", 1}, {"b", given}}.resolve_variables(); }),
                Mentions("b: ", complaint));
  }
}

class Mmengine : public Scratch {
 protected:
  static Config recipe(const Strings& overrides) {
    Config config = Config::load(source_dir() / "tests/parity/cases/mmengine_warmup_cosine.json");
    config.set("val_dataloader", config.peek().at("train_dataloader"), "test");
    for (const char* usual :
         {"work_dir=run", "device=cpu", "val_evaluator.type=Accuracy", "env_cfg.dist_cfg.backend=nccl"})
      config.override_with(usual);
    for (const std::string& assignment : overrides) config.override_with(assignment);
    return config;
  }

  static std::vector<double> rates_of(const Strings& overrides) {
    std::vector<double> rates;
    train(recipe(overrides), [&](Runner& runner) {
      runner.on(Event::after_train_iter, Priority::LOWEST,
                [&](Runner& now) { rates.push_back(now.current_lr().front()); });
    });
    return rates;
  }
};

TEST_F(Mmengine, ValidatesAtMultiplesOfTheIntervalAndAtTheEndAndUpdatesFirst) {
  std::vector<int64_t> validated;
  const Strings options{"train_cfg.max_epochs=7", "train_cfg.val_interval=2", "train_cfg.val_begin=3",
                        "default_hooks.checkpoint.save_best=auto"};
  train(recipe(options), [&](Runner& runner) {
    runner.on(Event::after_val_epoch, 50, [&](Runner& now) {
      validated.push_back(now.epoch() + 1);
      EXPECT_THAT(now.metrics().keys(), ElementsAre("accuracy/top1"));
    });
    runner.on(Event::after_train_iter, Priority::HIGHEST,
              [](Runner& now) { EXPECT_GT(now.last_update().grad_norm, 0); });
  });
  EXPECT_THAT(validated, ElementsAre(4, 6, 7));
  EXPECT_THAT(files_in("run"), testing::Contains(HasSubstr("best_accuracy_top1")));
}

TEST_F(Mmengine, AResumeKeepsThePlateausRatesAndFollowsAChangedSchedule) {
  const std::string plateau =
      R"(param_scheduler={"type": "ReduceOnPlateauLR", "monitor": "accuracy/top1", "patience": 0, "threshold": 0.9})";
  const std::vector<double> straight = rates_of({plateau});
  EXPECT_NEAR(straight.back(), 1e-4, 1e-12);
  const auto second_half = [](const std::vector<double>& rates) {
    return std::vector(rates.begin() + 20, rates.end());
  };
  EXPECT_EQ(rates_of({plateau, "resume=true", "load_from=run/epoch_2.pth"}), second_half(straight));

  const std::vector<double> resumed = rates_of({"resume_from=run/epoch_2.pth", "train_cfg.max_epochs=6"});
  EXPECT_EQ(resumed, second_half(rates_of({"train_cfg.max_epochs=6"})));
}

using Check = Scratch;

Strings keys_of(const Value& findings) {
  Strings keys;
  for (const Value& finding : findings.list()) keys.push_back(finding.at("key").text());
  return keys;
}

TEST_F(Check, ListsEverythingAtOnceAndTrainAgrees) {
  write_small_recipe(
      {"model.type=Nothing", "optimizer.momentun=1", "optimizer.nesterof=true", "lr_config.policy=cosine",
       R"(custom_hooks=[{"type": "Unknown", "a": 1}, {"type": "VisualizationHook", "enable": false}])",
       "data.train.backend_args.backend=petrel", "optimizer_config.multiply_key=layers",
       "optimizer_config.multiply_rate=2", "optimizer_config.update_interval=2", "data.train.inputs=missing.npy"});
  write_file("broken.json", "{");
  const Finished checked = run_hookline({"check", "--json", "exp.json", "broken.json"});
  EXPECT_EQ(checked.status, 2);
  const Value report = parse_json(split(checked.out, '\n').at(0));
  EXPECT_EQ(report.at("dialect"), Value("mmcv"));
  EXPECT_THAT(keys_of(report.at("unsupported")),
              testing::UnorderedElementsAre("data.train.backend_args", "model.type", "optimizer.momentun",
                                            "optimizer.nesterof", "lr_config.policy", "custom_hooks.0.type"));
  EXPECT_THAT(keys_of(report.at("ignored")), ElementsAre("custom_hooks.1"));
  EXPECT_THAT(keys_of(report.at("changed")), ElementsAre("optimizer_config.multiply_key"));
  EXPECT_THAT(keys_of(parse_json(split(checked.out, '\n').at(1)).at("unsupported")), ElementsAre(""));

  const Finished trained = run_hookline({"train", "exp.json"});
  EXPECT_EQ(trained.status, 2);
  for (const std::string& key : keys_of(report.at("unsupported")))
    EXPECT_THAT(trained.err, HasSubstr("error: exp.json: " + key));
}

TEST_F(Check, BuildDescribesTheRunAndFindsWhatNeedsTheModel) {
  write_small_recipe({"optimizer.paramwise_cfg.bias_decay_mult=0", "optimizer_config.ignore_key=layers.2",
                      "optimizer_config.ignore_key_epoch=1", "lr_config.policy=step", "lr_config.step=2"});
  const Finished built = run_hookline({"check", "--build", "exp.json"});
  EXPECT_EQ(built.status, 0) << built.err;
  EXPECT_THAT(built.out,
              Mentions("weight_decay 0.0: layers.0.bias, layers.1.bias", "matches: layers.2.weight, layers.2.bias",
                       "after_train_iter:", "iteration        1: 1.0000e-01", "iteration       30: 1.0000e-02"));
  EXPECT_FALSE(fs::exists("run"));
  const Strings misnamed{"check", "exp.json", "--cfg-options", "optimizer_config.ignore_key=nothing"};
  EXPECT_EQ(run_hookline(misnamed).status, 0);
  EXPECT_THAT(run_hookline({"check", "--build", "exp.json", "--cfg-options", misnamed.back()}).err,
              HasSubstr("matches no parameter"));
}

}  // namespace
}  // namespace hookline::test
