#include <random>

#include <hookline/data/data_loader.h>
#include <hookline/data/tensor_dataset.h>
#include <hookline/hooks/eval_hook.h>
#include <hookline/hooks/optimizer_hook.h>
#include <hookline/optim/sgd.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

std::shared_ptr<Loader> batches(int64_t count, int64_t size = 1) {
  return std::make_shared<DataLoader>(std::make_shared<TensorDataset>(TensorMap{{"x", at::arange(count * size)}}),
                                      LoaderOptions{.batch_size = size, .workers = 2, .shuffle = false});
}

struct Events : Scratch {
  Runner& make_runner(RunLength length = RunLength::epochs(1)) {
    return held.emplace(std::make_shared<LooseParameters>(std::vector{at::ones({2}), at::ones({3})}),
                        RunnerOptions{.length = length, .device = "cpu"});
  }

  std::function<void(Runner&)> note(const std::string& text) {
    return [this, text](Runner& /*runner*/) { handled.push_back(text); };
  }

  /// Notes events with their counters, as "event epoch/iter/inner_iter".
  void trace(Runner& runner, const std::vector<Event>& events) {
    for (const Event event : events) {
      runner.on(event, Priority::LOWEST, [this, event](Runner& now) {
        handled.push_back(concat(name_of(event), ' ', now.epoch(), '/', now.iter(), '/', now.inner_iter()));
      });
    }
  }

  Strings handled;
  std::optional<Runner> held;
};

TEST_F(Events, ComeInMmcvsOrderInTheEpochLoop) {
  Runner& runner = make_runner(RunLength::epochs(2));
  trace(runner, {Event::before_run, Event::before_train_epoch, Event::after_train_iter, Event::after_train_epoch,
                 Event::before_val_epoch, Event::after_val_iter, Event::after_val_epoch, Event::after_run});
  runner.run({{Mode::train, 5, batches(2)}, {Mode::val, 1, batches(1)}});
  EXPECT_THAT(handled, ElementsAre("before_run 0/0/0", "before_train_epoch 0/0/0", "after_train_iter 0/0/0",
                                   "after_train_iter 0/1/1", "after_train_epoch 0/2/1", "before_train_epoch 1/2/0",
                                   "after_train_iter 1/2/0", "after_train_iter 1/3/1", "after_train_epoch 1/4/1",
                                   "before_val_epoch 2/4/0", "after_val_iter 2/4/0", "after_val_epoch 2/4/0",
                                   "after_run 2/4/0"));
}

TEST_F(Events, TheIterationLoopHasOneGenericEpochAndGoesRoundItsData) {
  Runner& runner = make_runner(RunLength::iters(3));
  trace(runner, {Event::before_epoch, Event::before_train_epoch, Event::after_epoch});
  runner.on(Event::before_iter, 50, [&](Runner& now) {
    handled.push_back(concat(now.mode() == Mode::train ? "train " : "val ", now.batch().at("x").item<int>()));
  });
  runner.run({{Mode::train, 2, batches(2)}, {Mode::val, 2, batches(3)}});
  EXPECT_THAT(handled, ElementsAre("before_epoch 0/0/0", "train 0", "train 1", "val 0", "val 1", "train 0", "val 2",
                                   "val 0", "after_epoch 1/3/1"));
}

TEST_F(Events, OfTheUpdateAreNestedInAfterTrainIter) {
  Runner& runner = make_runner();
  runner.add_optimizer(make<Sgd>());
  runner.register_hook(make<OptimizerHook>());
  for (const Event event :
       {Event::after_train_iter, Event::after_optimizer_step, Event::before_optimizer_step, Event::before_backward}) {
    runner.on(event, "normal", note(std::string(name_of(event))));
  }
  runner.on(Event::after_train_iter, "HIGH", note("early"));
  const std::string log = log_of([&] { runner.run(batches(1)); });
  EXPECT_THAT(handled, ElementsAre("early", "before_backward", "before_optimizer_step", "after_optimizer_step",
                                   "after_train_iter"));
  EXPECT_THAT(log, testing::ContainsRegex(
                       "after_train_iter: +a lambda .HIGH., OptimizerHook .ABOVE_NORMAL., a lambda .NORMAL."));
}

TEST_F(Events, FallBackToTheGenericOnesExceptInAnEvaluation) {
  struct Generic : Hook {
    explicit Generic(Strings& handled) : handled(handled) {}
    void after_iter(Runner& runner) override {
      handled.emplace_back(runner.mode() == Mode::val ? "generic val" : "generic train");
    }
    void before_epoch(Runner& /*runner*/) override { handled.emplace_back("generic epoch"); }
    void before_train_epoch(Runner& /*runner*/) override { handled.emplace_back("train epoch"); }
    void after_val_epoch(Runner& /*runner*/) override { handled.emplace_back("validated"); }
    Strings& handled;
  };
  Runner& runner = make_runner();
  runner.register_hook(std::make_shared<Generic>(handled));
  runner.register_hook(std::make_shared<EvalHook>(batches(1), std::vector<std::shared_ptr<Metric>>{}));
  EXPECT_FALSE(runner.has_listeners(Event::before_optimizer_step));
  runner.run({{Mode::train, 1, batches(1)}, {Mode::val, 1, batches(1)}});
  EXPECT_THAT(handled,
              ElementsAre("train epoch", "generic train", "validated", "generic epoch", "generic val", "validated"));
}

TEST_F(Events, FollowPriorityAndThenRegistration) {
  std::mt19937 random(0);
  Runner& runner = make_runner();
  std::multimap<int, std::string> expected;
  for (int i = 0; i < 200; ++i) {
    const auto priority = static_cast<int>(random() % 11 * 10);
    runner.on(Event::before_run, priority, note(std::to_string(i)));
    expected.emplace(priority, std::to_string(i));
  }
  runner.run(batches(1));
  Strings order;
  for (const auto& [priority, name] : expected) order.push_back(name);
  EXPECT_EQ(handled, order);
  EXPECT_THAT(failure_of([&] { runner.on(Event::before_run, "HIHG", note("")); }), HasSubstr("did you mean \"HIGH\""));
}

TEST_F(Events, ARemovalActsAtOnceAndAnAdditionAfterTheOutermostEvent) {
  Runner& runner = make_runner();
  HookHandle self;
  const HookHandle later = runner.on(Event::after_train_iter, 60, note("removed"));
  self = runner.on(Event::after_train_iter, 50, [&, text = std::string(100, 'x')](Runner& now) {
    self.remove();
    later.remove();
    now.on(Event::after_train_iter, 70, note("added"));
    now.on(Event::after_train_iter, 70, note("added and removed")).remove();
    now.on(Event::after_val_iter, 50, note("added for val"));
    now.evaluate(*batches(1));
    handled.push_back(text.substr(0, 1));
  });
  runner.on(Event::after_train_iter, 100, note("end"));
  runner.run(batches(2));
  EXPECT_THAT(handled, ElementsAre("x", "end", "added", "end"));
  held.reset();
  self.remove();
}

TEST_F(Events, ANestedEvaluationLeavesTheTrainingEventAsItWas) {
  Runner& runner = make_runner();
  const auto frozen = runner.model().register_module("frozen", std::make_shared<torch::nn::Module>());
  runner.on(Event::before_train_epoch, 50, [&](Runner& /*now*/) { frozen->eval(); });
  runner.on(Event::after_train_iter, 10, [](Runner& now) { EXPECT_EQ(now.evaluate(*batches(3, 5)).at("loss"), 5); });
  runner.on(Event::after_val_iter, 50,
            [](Runner& now) { EXPECT_FALSE(now.model().is_training() || now.outputs().loss.requires_grad()); });
  runner.on(Event::after_train_iter, 90, [&](Runner& now) {
    EXPECT_TRUE(now.mode() == Mode::train && now.model().is_training() && !frozen->is_training());
    EXPECT_TRUE(now.outputs().loss.requires_grad());
    handled.push_back(concat(now.batch().at("x").item<int>(), ' ', now.inner_iter(), '/', now.epoch_length()));
  });
  runner.run(batches(2));
  EXPECT_THAT(handled, ElementsAre("0 0/2", "1 1/2"));
}

TEST_F(Events, AStopFinishesTheIterationAndNoMore) {
  Runner& runner = make_runner(RunLength::epochs(5));
  runner.on(Event::before_train_iter, 50, [](Runner& now) { now.request_stop("enough"); });
  trace(runner, {Event::after_train_iter, Event::after_train_epoch, Event::after_run});
  runner.run(batches(3));
  EXPECT_THAT(handled, ElementsAre("after_train_iter 0/0/0", "after_run 0/1/1"));
}

TEST_F(Events, AnExceptionNamesItsPlaceReachesEveryHookAndEndsTheThreads) {
  struct Faulty : Hook {
    void after_train_iter(Runner& runner) override {
      if (runner.iter() == 2) throw std::out_of_range("oops");
    }
    void on_exception(Runner& /*runner*/) override { throw std::logic_error("again"); }
  };
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  Runner& runner = make_runner();
  runner.register_hook(std::make_shared<Faulty>(), Priority::HIGH);
  runner.on(Event::on_exception, 50, [&](Runner& now) { handled.push_back(message_of(now.error())); });
  runner.on(Event::after_run, 50, note("after_run"));
  const std::shared_ptr<Loader> loader = batches(100);
  const auto threads_before = threads();
  const std::string message = failure_of([&] { runner.run(loader); });
  EXPECT_EQ(message, "Faulty failed in after_train_iter at epoch 1, iteration 3: oops");
  EXPECT_THAT(handled, ElementsAre(message));
  EXPECT_TRUE(eventually([&] { return threads() <= threads_before; }));
}

TEST_F(Events, LossesAreAveragedAndThoseNamedSoAreSummed) {
  const at::Tensor two = at::tensor({1.0, 3.0});
  Runner runner(
      adapt_module(std::make_shared<torch::nn::Module>(),
                   [&](const Batch&) { return Losses{{"loss", two}, {"aux_loss", two * 2}, {"hits", at::arange(2)}}; }),
      {.device = "cpu"});
  runner.on(Event::after_train_iter, 0, [](Runner& now) { now.emit(Event::before_backward); });
  runner.on(Event::before_backward, 0, [&](Runner& now) { now.add_loss("penalty", two * 5); });
  runner.run(batches(1));
  EXPECT_EQ(runner.loss(), 16);
  EXPECT_THAT(runner.log_buffer().latest(), ElementsAre(testing::Pair("aux_loss", 4), testing::Pair("hits", 0.5),
                                                        testing::Pair("loss", 16), testing::Pair("penalty", 10)));
  EXPECT_THAT(failure_of([&] { runner.add_loss("late", two); }), HasSubstr("before_backward"));
}

}  // namespace
}  // namespace hookline::test
