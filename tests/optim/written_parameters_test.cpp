// Parameters that the forward pass writes to.

#include <hookline/optim/precision.h>
#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using WrittenParameters = Scratch;

TEST_F(WrittenParameters, ReachTheCheckpointAtEveryLevelAndUnderEveryStrategy) {
  write_job_recipe({R"(model={"type": "Momentum"})", "fp16.loss_scale=8"});
  const auto weights = [](const Layout& layout, const Strings& options) {
    return tensors_in(train_job(layout, "run", options).at("state_dict"));
  };
  const TensorMap wanted = weights(kLone, {"fp16.opt_level=O0"});
  EXPECT_GT(wanted.at("follower").abs().max().item<double>(), 0.1);
  for (const Layout& layout : {kLone, kDdp, kFsdp}) {
    // Under FSDP, the write through `data()` to a parameter that trains is beyond what is looked for.
    const Strings options{"fp16.opt_level=O2",
                          concat("model.tracks_clamp=", layout.strategy != "ddp" ? "true" : "false")};
    EXPECT_LE(distance(weights(layout, options), wanted), 5e-3) << layout;
  }
  EXPECT_LE(distance(weights(kFsdp, {"fp16.opt_level=O0", "model.tracks_clamp=true"}), wanted), 1e-5);
  EXPECT_LE(distance(weights(kLone, {"fp16.opt_level=O2", "optimizer.fused=false"}), wanted), 5e-3);
}

TEST_F(WrittenParameters, LeaveTheOtherElementsTheirPrecision) {
  const at::Tensor exact = at::tensor({1.0001F, 2.0001F});
  const auto model = std::make_shared<LooseParameters>(std::vector{exact});
  ParameterTable table(*model, at::kCPU, false);
  table.apply(Precision::from({{"opt_level", "O2"}}));
  Parameter& parameter = table.at("p0");
  parameter.value.data()[0].fill_(5);
  EXPECT_TRUE(table.state_dict().at("p0").tensor().equal(at::tensor({5.0F, 2.0001F})));
  parameter.weight().detach().fill_(7);  // A write to the master wins, even before it is copied to the model.
  EXPECT_TRUE(table.state_dict().at("p0").tensor().equal(at::tensor({7.0F, 7.0F})));
}

}  // namespace
}  // namespace hookline::test
