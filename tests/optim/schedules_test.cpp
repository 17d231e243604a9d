// Against what fixtures/record_recipes.py has recorded from the upstream packages.

#include <hookline/core/json.h>
#include <hookline/optim/optimizer.h>
#include <hookline/optim/param_scheduler.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

using Schedules = Scratch;

Value recording(const std::string& name) { return parse_json(read_file(source_dir() / "tests/fixtures" / name)); }

Config with_model_and_data(const Value& sections) {
  Dict config = sections.dict();
  const Value usual = small_recipe().peek();
  config.set("model", usual.at("model"));
  if (config.contains("optim_wrapper")) {
    config.set("train_dataloader", Dict{{"batch_size", 8}, {"dataset", usual.at("data").at("train")}});
  } else {
    config.set("data", usual.at("data"));
  }
  return Config::from(config);
}

TEST_F(Schedules, EachGivesUpstreamsValueAtEveryIteration) {
  const char* other = std::getenv("HOOKLINE_SCHEDULES");
  const Value cases = recording(other != nullptr ? other : "schedules.json");
  ASSERT_GE(cases.list().size(), 34);
  const auto registries = builtin_registries();
  size_t compared = 0;
  for (const Value& recorded : cases.list()) {
    double worst = 0;
    size_t iters = 0;
    Recipe(with_model_and_data(recorded.at("config")), *registries)
        .trace_schedules(recorded.at("epoch_length").integer(), [&](Runner& runner) {
          const Dict& options = runner.optimizer().groups().front().options;
          for (const auto& [name, values] : recorded.at("values").dict()) {
            const double got = (options.contains(name) ? options.at(name) : options.at("betas").list().at(0)).real();
            const double wanted = values.list().at(iters).real();
            const double gap = std::abs(got - wanted) / (std::abs(wanted) + 1e-9);
            if (!(gap <= worst)) worst = gap;
          }
          ++iters;
        });
    EXPECT_EQ(iters, recorded.at("values").at("lr").list().size());
    EXPECT_LT(worst, 1e-7) << to_json(recorded.at("config"));
    compared += iters;
  }
  std::cout << cases.list().size() << " schedules, " << compared << " iterations\n";
}

TEST_F(Schedules, APlateauIsSeenWhereUpstreamSeesIt) {
  const List recorded = recording("plateau.json").list();
  const auto scheduler =
      builtin_registries()->param_schedulers.build(Config::from(recorded[0]).with_default("type", "ReduceOnPlateauLR"));
  double rate = 0.1;
  for (size_t i = 0; i < recorded[1].list().size(); ++i) {
    if (scheduler->sees_plateau({{"loss", recorded[1].list()[i].real()}})) rate = scheduler->after_plateau(rate, {});
    EXPECT_DOUBLE_EQ(rate, recorded[2].list()[i].real()) << i;
  }
}

}  // namespace
}  // namespace hookline::test
