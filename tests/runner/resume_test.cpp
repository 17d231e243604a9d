#include <hookline/formats/pth.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

constexpr const char* kValData =
    R"(data.val={"type": "ArrayDataset", "inputs": "data/x_ragged.npy", "labels": "data/y_ragged.npy"})";

/// Everything that has state is switched on.
Config eventful_recipe(const Strings& first, const Strings& second = {}) {
  Strings all{"model.dropout=0.2",
              "model.norm_cfg.type=BN1d",
              "data.shuffle=true",
              "data.samples_per_gpu=16",
              kValData,
              R"(optimizer={"type": "AdamW", "lr": 0.01})",
              "optimizer_config.update_interval=3",
              R"(lr_config={"policy": "CosineAnnealing", "min_lr": 0, "warmup": "linear", "warmup_iters": 7})",
              "evaluation.save_best=auto",
              "checkpoint_config.by_epoch=false",
              "checkpoint_config.interval=1"};
  all.insert(all.end(), first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  return small_recipe(all);
}

/// Keeps a list of the events that it has seen, draws random numbers, and meddles with the learning rate.
struct Diary : Hook {
  void serialize(State& state) override { state("entries", entries); }
  void before_run(Runner& /*runner*/) override { at::rand({1}); }
  void before_train_epoch(Runner& runner) override { note("before_train_epoch", runner); }
  void after_train_epoch(Runner& runner) override { note("after_train_epoch", runner); }
  void after_val_epoch(Runner& runner) override { note(concat("val ", runner.metrics().begin()->second), runner); }
  void after_train_iter(Runner& runner) override {
    note(concat("train ", at::rand({}).item<float>()), runner);
    if (runner.iter() == 11) runner.set_lr(0.02);
  }
  void note(const std::string& what, const Runner& runner) {
    entries.push_back(concat(what, ' ', runner.epoch(), ' ', runner.iter(), ' ', runner.inner_iter()));
  }

  Strings entries;
};

using Resume = OnEachDevice;
ON_EACH_DEVICE(Resume);

TEST_P(Resume, GivesTheSameBitsAndEventsFromEveryIteration) {
  const std::string amp = "optimizer_config.type=AMPFP16OptimizerHook";
  const std::string restless = R"(optimizer_config.loss_scale={"init_scale": 1048576, "growth_interval": 2})";
  const std::string by_iter = R"(runner={"type": "IterBasedRunner", "max_iters": 15})";
  for (const Strings& variant :
       std::vector<Strings>{{"workflow=[[train,2],[val,1]]"},
                            {by_iter, "workflow=[[train,4],[val,4]]", "evaluation.interval=5"},
                            {amp, restless},
                            {amp, restless, "optimizer_config.opt_level=O2", by_iter},
                            {amp, "optimizer_config.opt_level=O2", "optimizer_config.dtype=bfloat16"},
                            {amp, "optimizer_config.opt_level=O3"},
                            {"optimizer.type=Lamb", "data.train.inputs=data/x_nan.npy"}}) {
    const auto run = [&](Strings options) {
      options.push_back(device_option());
      const auto diary = std::make_shared<Diary>();
      TensorMap weights =
          train(eventful_recipe(variant, options), [&](Runner& runner) { runner.register_hook(diary); });
      return std::pair(weights, diary->entries);
    };
    fs::remove_all("straight");
    const auto [weights, entries] = run({"work_dir=straight"});
    const Strings checkpoints = files_in("straight");
    ASSERT_GE(checkpoints.size(), 17);
    for (const std::string& checkpoint : checkpoints) {
      SCOPED_TRACE(join(variant) + " from " + checkpoint);
      const auto [resumed_weights, resumed_entries] =
          run({"resume_from=straight/" + checkpoint, "seed=None", "data.workers_per_gpu=3", "checkpoint_config=None"});
      EXPECT_EQ(distance(resumed_weights, weights), 0);
      EXPECT_EQ(resumed_entries, entries);
    }
  }
}

using Resuming = Scratch;

TEST_F(Resuming, ALongerRunEqualsOneThatWasLongFromTheStart) {
  const TensorMap straight = train(eventful_recipe({"lr_config=None", "runner.max_epochs=4", "work_dir=straight"}));
  train(eventful_recipe({"lr_config=None", "runner.max_epochs=2", "checkpoint_config={}"}));
  TensorMap resumed;
  const std::string log =
      log_of([&] { resumed = train(eventful_recipe({"lr_config=None", "runner.max_epochs=4", "auto_resume=true"})); });
  EXPECT_EQ(distance(resumed, straight), 0);
  EXPECT_THAT(log, Mentions("after 10 iterations", "runner.max_epochs: 2 -> 4"));
}

TEST_F(Resuming, AChangedRateTakesEffectAtOnce) {
  for (const char* schedule : {"lr_config=None", R"(lr_config={"policy": "step", "step": [1], "gamma": 0.5})"}) {
    train(small_recipe({schedule, "checkpoint_config.by_epoch=false", "checkpoint_config.interval=13"}));
    std::vector<double> rates;
    train(small_recipe({schedule, "optimizer.lr=0.25", "resume_from=run/iter_13.pth"}), [&](Runner& runner) {
      runner.on(Event::before_backward, 50, [&](Runner& now) { rates.push_back(now.current_lr().front()); });
    });
    EXPECT_EQ(rates, std::vector<double>(17, contains(schedule, "None") ? 0.25 : 0.125));
  }
}

TEST_F(Resuming, AChangedLossScaleKeepsTheWeightOfAnOpenWindow) {
  const auto recipe = [](const char* scale, const char* more) {
    return small_recipe(
        {"fp16.opt_level=O0", scale, "optimizer_config.update_interval=4", "checkpoint_config.by_epoch=false", more});
  };
  const TensorMap straight = train(recipe("fp16.loss_scale=4", "checkpoint_config.interval=6"));
  EXPECT_EQ(distance(train(recipe("fp16.loss_scale=64", "resume_from=run/iter_6.pth")), straight), 0);
}

TEST_F(Resuming, RefusesWhatItCannotContinue) {
  train(small_recipe());
  const auto failure = [](const Strings& options) { return failure_of([&] { train(small_recipe(options)); }); };
  EXPECT_THAT(failure({"resume_from=run/epoch_3.pth", "model.dims=[6,9,8,3]"}),
              Mentions("run/epoch_3.pth", "another model", "layers.0.weight", "--load-from"));
  EXPECT_THAT(failure({"resume_from=run/epoch_3.pth", R"(optimizer={"type": "Adam"})"}),
              Mentions("another type", "--load-from"));
  EXPECT_THAT(failure({"resume_from=data/init.pth"}), Mentions("only weights", "--load-from"));
  EXPECT_THAT(failure({"resume_from=nowhere.pth"}), Mentions("nowhere.pth", "No such file"));

  Dict future = read_pth("run/epoch_3.pth").dict();
  future.set("hookline", Dict{{"format", kCheckpointFormat + 1}});
  write_pth("future.pth", future);
  EXPECT_THAT(failure({"resume_from=future.pth"}), Mentions("future.pth", "upgrade"));
}

void flip_a_weight_bit(const fs::path& file) {
  const at::Tensor weight = read_pth(file).at("state_dict").at("layers.0.weight").tensor();
  std::string bytes = read_file(file);
  bytes.at(bytes.find(std::string(static_cast<const char*>(weight.const_data_ptr()), 16))) ^= 1;
  write_file(file, bytes);
}

TEST_F(Resuming, AutoResumeTakesTheNewestSoundCheckpoint) {
  const Strings options{"auto_resume=true", "checkpoint_config.interval=1"};
  const TensorMap straight = train(small_recipe(options));
  fs::resize_file("run/epoch_3.pth", 3000);
  flip_a_weight_bit("run/epoch_2.pth");
  EXPECT_THAT(failure_of([] { train(small_recipe({"resume_from=run/epoch_2.pth"})); }),
              Mentions("epoch_2.pth", "checksum"));
  const std::string log = log_of([&] { EXPECT_EQ(distance(train(small_recipe(options)), straight), 0); });
  EXPECT_THAT(log, Mentions("Skipping run/epoch_3.pth", "Skipping run/epoch_2.pth", "Resuming from run/epoch_1.pth"));

  for (const char* file : {"run/epoch_1.pth", "run/epoch_2.pth", "run/epoch_3.pth"}) flip_a_weight_bit(file);
  EXPECT_THAT(failure_of([&] { train(small_recipe(options)); }), HasSubstr("every checkpoint in it is damaged"));
}

TEST_F(Resuming, ARunThatWasKilledBeforeItsVeryLastSaveMakesIt) {
  const Config config =
      small_recipe({kValData, "runner.max_epochs=1", "evaluation.save_best=auto", "auto_resume=true"});
  const TensorMap straight = train(config);
  fs::remove("run/epoch_1.pth");
  EXPECT_THAT(log_of([&] { train(config); }), HasSubstr("Resuming from run/best_accuracy_top-1_epoch_1.pth"));
  EXPECT_EQ(distance(tensors_in(read_pth("run/latest.pth").at("state_dict")), straight), 0);
}

TEST_F(Resuming, AutoResumePrefersTheLatestRunInAReusedFolder) {
  train(small_recipe({"checkpoint_config.interval=1"}));
  train(small_recipe({"runner.max_epochs=1"}));
  EXPECT_THAT(log_of([] { train(small_recipe({"auto_resume=true"})); }), HasSubstr("Resuming from run/epoch_1.pth"));
}

TEST_F(Resuming, LoadFromReportsWhatDoesNotMatch) {
  Dict weights;
  for (const auto& [name, weight] : tensors_in(Checkpoint::read("data/init.pth").state_dict))
    weights.set("module." + name, weight);
  weights.erase("module.layers.0.bias");
  weights.set("module.extra", at::zeros({1}));
  write_pth("partial.pth", weights);
  TensorMap loaded;
  const std::string log = log_of([&] {
    train(small_recipe({"load_from=partial.pth", "model.dims=[6,8,8,4]"}),
          [&](Runner& runner) { runner.on(Event::before_run, 50, [&](Runner& now) { loaded = copy_weights(now); }); });
  });
  EXPECT_THAT(log,
              Mentions("missing keys: layers.0.bias", "unexpected keys: extra", "misshapen keys: layers.2.weight"));
  EXPECT_TRUE(loaded.at("layers.1.weight").equal(weights.at("module.layers.1.weight").tensor()));
  EXPECT_THAT(failure_of([] { train(small_recipe({"load_from=partial.pth", "model.dims=[6,5]"})); }),
              Mentions("partial.pth", "no weight in it fits"));
}

}  // namespace
}  // namespace hookline::test
