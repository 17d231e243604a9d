#include <hookline/core/dataset.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/scratch.h>

namespace hookline::test {
namespace {

using Plugins = Scratch;

std::string built(const std::string& name) { return binary_dir() / "tests" / ("lib" + name + ".so"); }

TEST_F(Plugins, AddEveryKindOfComponent) {
  write_file("project/base/plugins.json", R"({"custom_imports": {"imports": ["../lib/mine"]}})");
  fs::create_directories("project/lib");
  fs::copy_file(built("everything"), "project/lib/libmine.so");
  write_file("project/exp.json", R"({
    "_base_": "base/plugins.json",
    "model": {"type": "Slope"},
    "data": {"samples_per_gpu": 4, "train": {"type": "Ones", "pipeline": [{"type": "Times", "factor": 3}]}, "val": {"type": "Ones"}},
    "optimizer": {"type": "Descent", "lr": 1},
    "lr_config": {"policy": "Doubling"},
    "evaluation": {"metric": "Smallest"},
    "total_epochs": 3
  })");
  const Finished run = run_hookline({"train", "project/exp.json", "--plugin", "project/lib/libmine.so"});
  ASSERT_EQ(run.status, 0) << run.err;
  EXPECT_THAT(run.out, Mentions("smallest: -21.0000", "the timer was replaced"));  // -3 * (1 + 2 + 4)
  EXPECT_EQ(run_hookline({"check", "work_dirs/exp/exp.json"}).status, 0);
}

TEST_F(Plugins, AreListedWithTheirOptions) {
  const Finished listed = run_hookline({"list", "hooks", "--plugin", built("everything")});
  EXPECT_THAT(listed.out, Mentions("  Pause\n      iter: integer, required\n      throws: bool = false\n"));
  EXPECT_THAT(listed.out, Not(HasSubstr("Descent")));
}

TEST_F(Plugins, ThatAreWrongSayHow) {
  write_file("text.so", "not a library");
  write_file("cut.so", read_file(built("everything")).substr(0, 20'000));
  for (const auto& [file, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"nowhere.so", "does not exist"},
           {"text.so", "not a shared library"},
           {"cut.so", "cut short"},
           {built("no_entry"), "no entry point"},
           {built("other_abi"), "built against hookline ABI 0"},
           {built("other_torch"), "built against LibTorch 1.13.1"},
           {built("missing_symbol"), "function_of_another_library"},
           {built("duplicate"), "\"CheckpointHook\" is registered twice: by hookline itself and by /"}}) {
    const Finished run = run_hookline({"list", "--plugin", file});
    EXPECT_EQ(run.status, 2) << file;
    EXPECT_THAT(run.err, Mentions(fs::path(file).filename().string(), complaint));
  }
}

TEST_F(Plugins, KeepANameThatALaterReleaseHasBuiltIn) {
  struct Mine : Transform {
    void apply(Sample& /*sample*/, Random& /*random*/) const override {}
  };
  const auto registries = builtin_registries();
  registries->transforms.add<Mine>("RandomApply");
  EXPECT_TRUE(std::dynamic_pointer_cast<Mine>(registries->transforms.build({{"type", "RandomApply"}})));
  for (const char* name : {"RandomApply", "Resize"})
    EXPECT_THAT(failure_of([&] { registries->transforms.add<Mine>(name); }), HasSubstr("registered twice"));
}

TEST_F(Plugins, ThatFailAreNamedWhereATypeIsUnknown) {
  const Finished run = run_hookline({"check", source_dir() / "configs/lenet5_fashion_mnist.json", "--cfg-options",
                                     "custom_imports.imports=[gone.so]", "optimizer.type=Descent"});
  EXPECT_THAT(run.out + run.err, Mentions("unknown optimizer \"Descent\"; it may be in gone.so, which failed to load"));
}

TEST_F(Plugins, MayBeAllowedToFail) {
  const std::string config = source_dir() / "configs/lenet5_fashion_mnist.json";
  const Finished strict = run_hookline({"check", config, "--cfg-options", "custom_imports.imports=[gone]"});
  EXPECT_EQ(strict.status, 2);
  EXPECT_THAT(strict.err, Mentions("custom_imports.imports.0", "gone"));
  const Finished lenient = run_hookline(
      {"check", config, "--cfg-options", "custom_imports.imports=[gone]", "custom_imports.allow_failed_imports=True"});
  EXPECT_EQ(lenient.status, 0);
  EXPECT_THAT(lenient.err, Mentions("warning", "gone"));
}

}  // namespace
}  // namespace hookline::test
