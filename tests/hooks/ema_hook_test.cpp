// The formulas are compared with upstream in recipe/parity_test.cpp.

#include <hookline/formats/pth.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using Ema = Scratch;

std::string ema_hook(const std::string& place, const std::string& priority = "NORMAL") {
  return concat(R"(custom_hooks=[{"type": "EMAHook", "momentum": 0.1, "update_buffers": true, "live_weights": ")",
                place, R"(", "priority": ")", priority, "\"}]");
}

TEST_F(Ema, ValidationAndTheCheckpointHaveTheAverageAndTrainingIsUntouched) {
  for (const char* runner : {R"(runner={"type": "IterBasedRunner", "max_iters": 15})", "runner.max_epochs=2"}) {
    const Strings common{runner, "model.norm_cfg.type=BN1d", "fp16.opt_level=O3",
                         R"(data.val={"type": "ArrayDataset", "inputs": "data/x.npy", "labels": "data/y.npy"})"};
    const TensorMap plain = train(small_recipe(common));
    Strings options = common;
    options.push_back(ema_hook("ema_keys", "LOW"));
    TensorMap evaluated;
    const TensorMap trained = train(small_recipe(options), [&](Runner& built) {
      built.on(Event::before_val_iter, 50, [&](Runner& now) { evaluated = copy_weights(now); });
    });
    EXPECT_EQ(distance(trained, plain), 0);
    const TensorMap saved = tensors_in(read_pth("run/latest.pth").at("state_dict"));
    const char* name = "layers.0.weight";
    EXPECT_TRUE(saved.at("ema_layers_0_weight").equal(plain.at(name)));
    EXPECT_TRUE(saved.at(name).to(at::kHalf).equal(evaluated.at(name).to(at::kHalf)));
    EXPECT_GT((saved.at(name) - plain.at(name)).abs().max().item<double>(), 1e-2);
  }
}

TEST_F(Ema, AResumeIsExactWhereverTheTrainedWeightsStandAndUnderFsdp) {
  write_job_recipe({"model.norm_cfg.type=BN1d", "checkpoint_config.by_epoch=false", "checkpoint_config.interval=7"});
  for (const char* place : {"ema_keys", "ema_state_dict", "hook_state"}) {
    for (const Layout& layout : {kLone, kFsdp}) {
      const Value straight = train_job(layout, "straight", {ema_hook(place)});
      const Value resumed = train_job(layout, "resumed", {ema_hook(place), "resume_from=straight/iter_7.pth"});
      EXPECT_EQ(distance(all_tensors(resumed), all_tensors(straight)), 0) << place << ' ' << layout;
    }
  }
}

}  // namespace
}  // namespace hookline::test
