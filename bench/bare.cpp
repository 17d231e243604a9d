// `bench_bare CONFIG` trains, and after each iteration runs only the forward and the backward pass on the same batch.
// It prints the milliseconds of both, a line for each iteration.

#include <iostream>

#include "timing.h"
#include <hookline/core/model.h>
#include <hookline/optim/parameter_table.h>
#include <hookline/recipe/recipe.h>
#include <hookline/recipe/registries.h>

namespace {

using namespace hookline;

void time_both(Runner& runner) {
  using Clock = std::chrono::steady_clock;
  runner.on(Event::after_train_iter, Priority::LOWEST, [start = Clock::now()](Runner& running) mutable {
    const std::chrono::duration<double, std::milli> whole = Clock::now() - start;
    const double bare = bench::milliseconds([&] {
      running.model().loss(running.batch()).at("loss").backward();
      for (Parameter& parameter : running.parameters()) parameter.clear_grad();
    });
    std::cout << whole.count() << ' ' << bare << '\n';
    start = Clock::now();
  });
}

}  // namespace

int main(int argc, char** argv) {
  return bench::reporting_errors([&] {
    Config config = Config::load(std::vector<std::string>(argv, argv + argc).at(1));
    config.set("log_level", "WARNING", "bench_bare");
    config.set("device", "cpu", "bench_bare");
    const auto registries = builtin_registries();
    return Recipe(config, *registries, {.keep_freed_memory = true}).train(time_both);
  });
}
