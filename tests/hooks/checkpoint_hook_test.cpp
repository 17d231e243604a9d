#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Checkpoints = Scratch;

Strings saved_by(const Strings& options, const Prepare& prepare = nullptr) {
  fs::remove_all("run");
  train(small_recipe(options), prepare);
  return files_in("run");
}

TEST_F(Checkpoints, AreNamedAndKeptAsTheOptionsSay) {
  const std::string by_iter = R"(runner={"type": "IterBasedRunner", "max_iters": 25})";
  EXPECT_THAT(saved_by({"checkpoint_config.interval=2"}), ElementsAre("epoch_2.pth", "epoch_3.pth", "latest.pth"));
  EXPECT_EQ(fs::read_symlink("run/latest.pth"), "epoch_3.pth");
  EXPECT_THAT(saved_by({"checkpoint_config.interval=2", "checkpoint_config.save_last=false"}),
              ElementsAre("epoch_2.pth", "latest.pth"));
  EXPECT_THAT(saved_by({R"(checkpoint_config={"by_epoch": false, "interval": 4, "max_keep_ckpts": 3})"}),
              ElementsAre("iter_24.pth", "iter_28.pth", "iter_30.pth", "latest.pth"));
  EXPECT_THAT(saved_by({by_iter, "checkpoint_config.interval=12"}),
              ElementsAre("iter_12.pth", "iter_24.pth", "iter_25.pth", "latest.pth"));
  EXPECT_EQ(read_pth("run/iter_12.pth").at("meta").at("iter"), Value(12));
  EXPECT_THAT(saved_by({by_iter, R"(checkpoint_config={"by_epoch": true, "interval": 2})"}),
              ElementsAre("iter_20.pth", "iter_25.pth", "latest.pth"));
  EXPECT_THAT(saved_by({"checkpoint_config=None"}), ElementsAre());
}

TEST_F(Checkpoints, TakeATemplateABeginningAndMeta) {
  const Strings options{R"(checkpoint_config={"by_epoch": false, "interval": 7, "save_begin": 3, "max_keep_ckpts": 3,
                           "filename_tmpl": "net_{:03d}.pth", "meta": {"author": "me"}})",
                        "auto_resume=true"};
  EXPECT_THAT(saved_by(options), ElementsAre("latest.pth", "net_017.pth", "net_024.pth", "net_030.pth"));
  EXPECT_EQ(read_pth("run/net_017.pth").at("meta").at("author"), Value("me"));
  const TensorMap whole = tensors_in(read_pth("run/latest.pth").at("state_dict"));
  for (const char* file : {"run/latest.pth", "run/net_030.pth"}) fs::remove(file);
  EXPECT_THAT(log_of([&] { EXPECT_EQ(distance(train(small_recipe(options)), whole), 0); }), HasSubstr("net_024.pth"));
  train(small_recipe({options.front(), "runner.max_epochs=1"}));
  EXPECT_THAT(files_in("run"), ElementsAre("latest.pth", "net_003.pth", "net_010.pth"));
  EXPECT_THAT(failure_of([] { saved_by({"checkpoint_config.filename_tmpl=net.pth"}); }),
              Mentions("filename_tmpl", "{}"));
}

TEST_F(Checkpoints, KeepTheBestOfSeveralMetrics) {
  const Strings names = saved_by(
      {R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
       R"(evaluation={"metric": ["accuracy", "recall"], "metric_options": {"topk": [1]}})", "checkpoint_config=None",
       R"(custom_hooks=[{"type": "CheckpointHook", "save_best": ["accuracy_top-1", "recall"]}])"});
  EXPECT_THAT(names,
              ElementsAre(HasSubstr("best_accuracy_top-1_"), HasSubstr("best_recall_"), "epoch_3.pth", "latest.pth"));
}

TEST_F(Checkpoints, GoToAFolderOfTheirOwnUnderOutDir) {
  const Strings options{
      R"(checkpoint_config={"out_dir": "store", "save_optimizer": false, "export_safetensors": true})",
      "auto_resume=true"};
  EXPECT_THAT(saved_by(options), ElementsAre());
  const Value saved = read_pth("store/run/epoch_3.pth");
  EXPECT_TRUE(saved.get("optimizer").is_null());
  EXPECT_EQ(distance(tensors_in(read_pth("store/run/model.safetensors")), tensors_in(saved.at("state_dict"))), 0);
  EXPECT_THAT(log_of([&] { saved_by(options); }), Mentions("Resuming from store/run/epoch_3.pth", "not exact"));
}

TEST_F(Checkpoints, AnEarlyStopAndARequestAreSavedToo) {
  EXPECT_THAT(saved_by({},
                       [](Runner& runner) {
                         runner.on(Event::before_train_iter, 50, [](Runner& now) {
                           if (now.iter() == 4) now.request_checkpoint();
                           if (now.iter() == 12) now.request_stop("enough");
                         });
                       }),
              ElementsAre("iter_13.pth", "iter_5.pth", "latest.pth"));
  EXPECT_EQ(read_pth("run/iter_5.pth").at("meta").at("iter"), Value(5));
}

TEST_F(Checkpoints, HoldWhatLaterHooksDidInTheSameEventAndNothingAfterIt) {
  const auto stamp = [](Runner& now) { now.parameters().at("layers.0.bias").value.detach().fill_(now.epoch() + 1); };
  saved_by({"checkpoint_config.interval=1"}, [&](Runner& runner) {
    runner.on(Event::after_train_epoch, Priority::LOWEST, stamp);
    runner.on(Event::before_save_checkpoint, 50, [](Runner& now) { now.checkpoint().meta.set("note", "mine"); });
  });
  const Value saved = read_pth("run/epoch_2.pth");
  EXPECT_TRUE(saved.at("state_dict").at("layers.0.bias").tensor().eq(2).all().item<bool>());
  EXPECT_EQ(saved.at("meta").at("note").text(), "mine");
}

TEST_F(Checkpoints, OnlyTheBestIsKeptAlsoAcrossAResume) {
  const auto scripted = [](Runner& runner) {
    runner.on(Event::after_val_iter, 50,
              [](Runner& now) { now.log_scalar("a/score", std::array{2, 3, 1, 2}.at(now.epoch())); });
  };
  Strings options{R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})",
                  "runner.max_epochs=4",
                  R"(checkpoint_config={"save_best": "a/score", "rule": "less", "interval": 3, "save_last": false})"};
  EXPECT_THAT(saved_by(options, scripted), ElementsAre("best_a_score_epoch_3.pth", "epoch_3.pth", "latest.pth"));
  options.emplace_back("checkpoint_config.rule=greater");
  const Strings saved = saved_by(options, scripted);
  EXPECT_THAT(saved, ElementsAre("best_a_score_epoch_2.pth", "epoch_3.pth", "latest.pth"));
  options.emplace_back("resume_from=run/epoch_3.pth");
  train(small_recipe(options), scripted);
  EXPECT_EQ(files_in("run"), saved);
}

TEST_F(Checkpoints, LoadIntoPyTorchsModuleOptimizerAndScaler) {
  saved_by({R"(optimizer={"type": "AdamW"})", "model.norm_cfg.type=BN1d", "fp16.opt_level=O2",
            "optimizer_config.update_interval=4"});
  EXPECT_TRUE(python_succeeds(R"(
saved = torch.load("run/latest.pth", weights_only=True)
assert list(saved) == ["meta", "state_dict", "optimizer", "hookline"]
assert (saved["meta"]["epoch"], saved["meta"]["iter"]) == (3, 30)
assert {tensor.dtype for tensor in saved["state_dict"].values()} == {torch.float32, torch.int64}
model = torch.nn.Module()
model.layers = torch.nn.ModuleList([torch.nn.Linear(6, 8, False), torch.nn.Linear(8, 8, False), torch.nn.Linear(8, 3)])
model.norms = torch.nn.ModuleList([torch.nn.BatchNorm1d(8), torch.nn.BatchNorm1d(8)])
assert list(saved["state_dict"]) == list(model.state_dict())
model.load_state_dict(saved["state_dict"])
optimizer = torch.optim.AdamW(model.parameters())
optimizer.load_state_dict(saved["optimizer"])
assert all(optimizer.state[p]["exp_avg"].shape == p.shape for p in model.parameters())
scaler = torch.amp.GradScaler("cpu")
scaler.load_state_dict(saved["meta"]["fp16"]["loss_scaler"])
assert scaler.state_dict() == saved["meta"]["fp16"]["loss_scaler"]
)"));
}

}  // namespace
}  // namespace hookline::test
