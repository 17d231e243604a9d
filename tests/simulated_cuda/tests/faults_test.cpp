// What goes wrong only on a GPU, and that a GPU's late news changes no result.

#include <hookline/formats/pth.h>
#include <hookline/tests/simulated_cuda/tests/recipes.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test {
namespace {

using SimulatedRuns = Scratch;

TEST_F(SimulatedRuns, SkipsThatTheHostLearnsOfLateGiveTheCpusResultAndLog) {
  const auto run = [](const char* device, const Strings& options, bool asks) {
    std::vector<std::string> updates;
    fs::remove_all("run");
    const Config config =
        small_recipe(Strings{concat("device=", device), "model.norm_cfg.type=BN1d", "log_config.interval=5",
                             R"(optimizer={"type": "Adam", "lr": 0.01, "eps": 0.01, "_delete_": true})",
                             "optimizer_config.grad_clip.max_norm=1"} +
                     options);
    const TensorMap weights = train(config, [&](Runner& runner) {
      runner.on(Event::before_train_iter, 50, [](Runner& now) {
        // The second overflows a variance, and leaves the loss finite.
        if (now.iter() % 7 == 3 || now.iter() == 4) now.batch().at("inputs")[0].fill_(now.iter() == 17 ? 1e30 : NAN);
      });
      runner.on(Event::before_backward, 50, [](Runner& now) {
        if (now.iter() == 13) now.add_loss("loss_root", (now.outputs().loss * 0).sqrt());
        if (now.iter() == 15) now.add_loss("loss_infinite", at::full({}, INFINITY, now.outputs().loss.options()));
      });
      runner.on(Event::after_optimizer_step, 50, [&](Runner& now) {
        const auto note = [&] {
          const UpdateReport& report = now.last_update();
          updates.push_back(concat(report.reason(), ' ', report.skipped_in_a_row, ' ', report.loss_scale));
        };
        asks ? note() : now.defer(note);
      });
    });
    for (const Value& record : logged_records("run")) {
      Strings names = record.dict().keys();
      std::ranges::sort(names);
      updates.push_back(join(names));
    }
    return std::pair(weights, updates);
  };
  for (const Strings& options :
       {Strings{},
        {"optimizer_config.update_interval=2"},
        {R"(fp16={"opt_level": "O0", "loss_scale": "dynamic"})"},
        {R"(fp16={"opt_level": "O0", "loss_scale": "dynamic"})", "optimizer_config.update_interval=2"}}) {
    SCOPED_TRACE(join(options));
    const auto [wanted, wanted_updates] = run("cpu", options, true);
    EXPECT_THAT(wanted_updates, testing::Contains(testing::StartsWith("non-finite loss")));
    for (const bool asks : {false, true}) {
      const auto [weights, updates] = run("cuda", options, asks);
      EXPECT_LT(distance(weights, wanted), 1e-5);
      EXPECT_EQ(updates, wanted_updates);
    }
  }
}

TEST_F(SimulatedRuns, TooManySkipsAndAFailureAfterASkipEndAsOnACpu) {
  const auto run = [](const char* device, int limit) {
    fs::remove_all("run");
    const std::string message = failure_of([&] {
      train(small_recipe({concat("device=", device), concat("optimizer_config.max_skipped_updates=", limit)}),
            [](Runner& runner) {
              runner.on(Event::before_train_iter, 50, [](Runner& now) {
                if (now.iter() == 7) throw Error("out of tea");
                if (now.iter() >= 3) now.batch().at("inputs").fill_(NAN);
              });
            });
    });
    return std::pair(message, all_tensors(read_pth("run/latest.pth")));
  };
  for (const int limit : {3, 100}) {
    const auto [wanted_message, wanted] = run("cpu", limit);
    const auto [message, saved] = run("cuda", limit);
    EXPECT_EQ(message, wanted_message);
    EXPECT_LT(distance(saved, wanted), 1e-6);
  }
}

TEST_F(SimulatedRuns, ResNetAndVitTrainAsOnACpuAndResumeExactly) {
  for (const auto& [layout, options] :
       {std::pair{kDdp,
                  Strings{kNarrowResNet50, "model.backbone.depth=18", "model.head.in_channels=16", "sync_bn=true"}},
        {kFsdp, {kNarrowVit, "model_wrapper_cfg.cpu_offload=true"}},
        {kFsdp, {kNarrowVit, R"(optimizer={"type": "Lamb", "eps": 0.01, "_delete_": true})"}}}) {
    SCOPED_TRACE(concat(layout, options.back()));
    write_gpu_recipe({options.front(), R"(checkpoint_config={"interval": 2, "by_epoch": false})"});
    const TensorMap straight = all_tensors(train_job(layout, "run", options));
    EXPECT_EQ(
        distance(all_tensors(train_job(layout, "resumed", options + Strings{"resume_from=run/iter_2.pth"})), straight),
        0);
    EXPECT_LT(distance(all_tensors(train_job(layout, "cpu", options + Strings{"device=cpu"})), straight), 1e-3);
  }
}

TEST_F(SimulatedRuns, ALabelOutOfRangeIsFoundOnTheHost) {
  for (const double label : {3.0, -1.0, 0.5}) {
    const Config config = small_recipe(
        {"device=cuda", R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"});
    for (const Event event : {Event::before_train_iter, Event::before_val_iter}) {
      const std::string message = failure_of([&] {
        train(config, [&](Runner& runner) {
          runner.on(event, 50, [&](Runner& now) { now.batch().at("labels") = at::full({8}, label, at::kCUDA); });
        });
      });
      EXPECT_THAT(message, HasSubstr(label == 0.5 ? "not whole numbers" : concat("a label is ", label)));
    }
  }
}

TEST_F(SimulatedRuns, AnArraysLabelsAreCheckedBeforeTraining) {
  write_pth("val.pth", Dict{{"inputs", at::ones({3, 3, 32, 32})}, {"labels", at::tensor({0, 3, 1})}});
  write_gpu_recipe(
      {kNarrowVit, "no_validate=false", R"(data.val={"type": "ArrayDataset", "arrays": "val.pth", "_delete_": true})"});
  EXPECT_THAT(failure_of([] { train(Config::load("exp.json")); }), Mentions("data.val", "sample 1: its label is 3"));
}

TEST_F(SimulatedRuns, AnExportTrainsAsOnACpuAndHasItsLabelsChecked) {
  ASSERT_TRUE(python_succeeds(concat("import sys; sys.path.insert(0, '", (source_dir() / "python").string(), R"(')
from hookline_export import export
data = {"inputs": torch.randn(16, 6), "labels": torch.arange(16) % 3}
export(torch.nn.Linear(6, 3), data, "model.pt2", call=lambda net, inputs, labels: torch.nn.functional.cross_entropy(net(inputs), labels.view(-1)))
data["labels"][1] = -100
torch.save(data, "good.pth")
data["labels"][9] = 3
torch.save(data, "bad.pth"))")));
  const auto recipe = [](const char* device, const char* file) {
    return small_recipe({concat("device=", device),
                         R"(model={"type": "ExportedModel", "file": "model.pt2", "_delete_": true})",
                         concat(R"(data.train={"type": "ArrayDataset", "_delete_": true, "arrays": ")", file, "\"}")});
  };
  EXPECT_LT(distance(train(recipe("cuda", "good.pth")), train(recipe("cpu", "good.pth"))), 1e-6);
  EXPECT_THAT(failure_of([&] { train(recipe("cuda", "bad.pth")); }), Mentions("a label is 3", "3 classes"));
}

TEST_F(SimulatedRuns, TwoRanksOnOneGpuAreRefusedWithTheRemedy) {
  write_gpu_recipe({kNarrowVit});
  const Variables one_gpu{{"SIMULATED_CUDA_DEVICES", "1"}};
  const Finished job = run_hookline({"train", "exp.json", "--nproc", "2"});
  EXPECT_EQ(job.status, 2);
  EXPECT_THAT(job.err, Mentions("ranks 0 and 1 have the same GPU", "dist_params.backend"));
}

TEST_F(SimulatedRuns, ADriverThatIsTooOldIsNamed) {
  write_small_recipe({"device=auto"});
  const Variables old_driver{{"SIMULATED_CUDA_DEVICES", "0"}, {"SIMULATED_CUDA_DRIVER", "12040"}};
  const Finished run = run_hookline({"train", "exp.json"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.err, Mentions("supports CUDA 12.4", "needs 13", "--device cpu"));
  EXPECT_EQ(run_hookline({"train", "exp.json", "--device", "cpu"}).status, 0);
}

TEST_F(SimulatedRuns, ARankThatWaitsInNcclForOneThatHasFailedStillSaves) {
  write_gpu_recipe({kNarrowVit, R"(custom_hooks=[{"type": "Mishap", "what": "throw", "iter": 2}])"});
  const Finished job = run_hookline(job_arguments(kFsdp, "run"));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("out of tea"));
  const TensorMap resumed = all_tensors(train_job(kFsdp, "resumed", {"resume_from=run/iter_2.pth", "custom_hooks=[]"}));
  EXPECT_EQ(distance(resumed, all_tensors(train_job(kFsdp, "straight", {"custom_hooks=[]"}))), 0);
}

TEST_F(SimulatedRuns, Tf32AndDeterministicAttentionAreSetAndLogged) {
  const auto log_with = [](const char* option) {
    return log_of([&] { train(small_recipe({"device=cuda", option})); });
  };
  EXPECT_THAT(log_with("allow_tf32=None"), HasSubstr("fp32, with TF32 for fp32 convolutions (allow_tf32)"));
  EXPECT_THAT(log_with("allow_tf32=true"), HasSubstr("convolutions and matrix products"));
  EXPECT_THAT(log_with("allow_tf32=false"), HasSubstr("fp32, without TF32"));
  const at::Context& context = at::globalContext();
  EXPECT_TRUE(context.userEnabledFlashSDP());
  log_with("deterministic=true");
  EXPECT_FALSE(context.userEnabledFlashSDP() || context.userEnabledMemEfficientSDP() || context.userEnabledCuDNNSDP());
}

}  // namespace
}  // namespace hookline::test
