// Options that change no result, but only the memory or the traffic.

#include <fstream>
#include <unistd.h>

#include <hookline/tests/support/jobs.h>

namespace hookline::test {
namespace {

using ResourceOptions = Scratch;

#ifndef HOOKLINE_SANITIZE  // A sanitizer brings its own heap.
/// Whether 16 MB of holes in the heap, made just before the first such event, are handed back within it.
bool empties_cache_in(Event event, const std::string& option) {
  const auto resident_bytes = [] {
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * getpagesize();
  };
  std::vector<std::string> blocks;
  int64_t before = 0;
  std::optional<int64_t> released;
  train(small_recipe({"runner.max_epochs=1", "checkpoint_config=null", R"(custom_hooks=[{"type": "EmptyCacheHook"}])",
                      "custom_hooks.0." + option}),
        [&](Runner& runner) {
          runner.on(event, 0, [&](Runner& /*now*/) {
            if (released) return;
            blocks.assign(512, std::string(64'000, 'x'));
            for (size_t i = 0; i < blocks.size(); i += 2) std::string().swap(blocks[i]);
            before = resident_bytes();
          });
          runner.on(event, 100, [&](Runner& /*now*/) { released = released.value_or(before - resident_bytes()); });
        });
  return released.value_or(0) > 8'000'000;
}
#endif

TEST_F(ResourceOptions, EmptyCacheActsInTheEventsThatItIsGiven) {
#ifdef HOOKLINE_SANITIZE
  GTEST_SKIP() << "a sanitizer brings its own heap";
#else
  const OrderedMap<Event> events{{"before_epoch", Event::before_train_epoch},
                                 {"after_epoch", Event::after_train_epoch},
                                 {"after_iter", Event::after_train_iter}};
  for (const auto& [option, event] : events) {
    EXPECT_TRUE(empties_cache_in(event, option + "=true")) << option;
    EXPECT_FALSE(empties_cache_in(event, option + "=false")) << option;
  }
#endif
}

TEST_F(ResourceOptions, SmallerBucketsMakeMoreReductions) {
  write_job_recipe({"custom_imports.imports=" + (binary_dir() / "tests/libsteps.so").string(), "runner.max_epochs=1",
                    "optimizer_config.type=CountsCollectives"});
  const auto reductions = [](const std::string& megabytes) {
    train_job(kDdp, "run", {"optimizer_config.bucket_size_mb=" + megabytes});
    return logged_records("run").at(3).at("after_backward").real();
  };
  EXPECT_GT(reductions("0.0001"), reductions("1"));
}

}  // namespace
}  // namespace hookline::test
