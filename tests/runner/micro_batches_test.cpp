// With a fixed size. tests/simulated_cuda has "auto", which needs memory that runs out.

#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using MicroBatching = OnEachDevice;
ON_EACH_DEVICE(MicroBatching);

TEST_P(MicroBatching, GivesTheWholeBatchsUpdatesAndLog) {
  for (const auto& [option, tolerance] : {std::pair{"optimizer_config.grad_clip.max_norm=0.5", 1e-6},
                                          {"optimizer_config.update_interval=3", 1e-6},
                                          {R"(fp16={"opt_level": "O2", "loss_scale": 1024})", 3e-3}}) {
    const auto run = [&, option = option](const char* size) {
      fs::remove_all("run");
      int passes = 0;
      const TensorMap weights =
          train(small_recipe({device_option(), option, size, "log_config.interval=5"}), [&](Runner& runner) {
            runner.on(Event::before_backward, 50, [&](Runner& now) {
              now.add_loss("penalty", now.outputs().tensors.at("logits").square() / 10);
              ++passes;
            });
            runner.on(Event::before_train_iter, 50, [](Runner& now) {
              if (now.iter() == 7) now.batch().at("inputs")[7].fill_(NAN);
            });
          });
      return std::tuple(weights, logged_records("run").back(), passes);
    };
    const auto [whole, whole_record, whole_passes] = run("micro_batch=None");
    const auto [split, split_record, split_passes] = run("micro_batch=3");
    EXPECT_LT(distance(split, whole), tolerance) << option;
    for (const char* name : {"loss", "penalty"})
      EXPECT_NEAR(split_record.at(name).real(), whole_record.at(name).real(), 10 * tolerance);
    EXPECT_EQ(split_passes, 3 * whole_passes);
  }
}

using MicroBatchOption = Scratch;

TEST_F(MicroBatchOption, IsRefusedWhereItCannotWork) {
  for (const char* size : {"0", "-2", "1.5", "true", "automatic"})
    EXPECT_THAT(failure_of([&] { train(small_recipe({concat("micro_batch=", size)})); }),
                Mentions("micro_batch", "\"auto\""));
  EXPECT_THAT(failure_of([] { train(small_recipe({"micro_batch=2", "model.loss.reduction=sum"})); }),
              Mentions("micro_batch", "means"));
  EXPECT_THAT(failure_of([] { train(small_recipe({"micro_batch=1", "model.norm_cfg.type=BN1d"})); }),
              Mentions("micro_batch has split 8", "BatchNorm"));
  const auto failure_with = [](Event event, const Prepare& meddle) {
    return failure_of(
        [&] { train(small_recipe({"micro_batch=4"}), [&](Runner& runner) { runner.on(event, 0, meddle); }); });
  };
  EXPECT_THAT(failure_with(Event::before_train_iter, [](Runner& now) { now.batch().set("boxes", at::ones({3, 4})); }),
              Mentions("cannot be split", "boxes"));
  EXPECT_THAT(failure_with(Event::before_train_iter, [](Runner& now) { now.batch().payload = 1; }),
              HasSubstr("payload"));
  EXPECT_THAT(failure_with(Event::after_train_iter, [](Runner& now) { now.outputs().loss.backward({}, true); }),
              HasSubstr("one backward pass"));
}

}  // namespace
}  // namespace hookline::test
