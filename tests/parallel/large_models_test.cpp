// What only larger models meet: shared memory, and under FSDP weights on disk and checkpoints that are not copied.

#include <unistd.h>

#include <hookline/core/mapped_tensor.h>
#include <hookline/core/model.h>
#include <hookline/formats/mapped_weights.h>
#include <hookline/formats/pth.h>
#include <hookline/formats/safetensors.h>
#include <hookline/parallel/disk_offload.h>
#include <hookline/recipe/registries.h>
#include <hookline/tests/support/jobs.h>
#include <hookline/tests/support/paths.h>

namespace hookline::test {
namespace {

#ifdef HOOKLINE_SANITIZE  // Its heap holds freed memory back.
constexpr bool kCanMeasureMemory = false;
#else
constexpr bool kCanMeasureMemory = true;
#endif

using JobInSharedMemory = Scratch;

// The middle layer takes several rounds, and no number of ranks divides it.
void write_wide_recipe() {
  write_job_recipe({"model.dims=[6,1901,1903,3]", "model.act_cfg.type=Tanh", "optimizer.lr=0.001",
                    "runner.max_epochs=1", "checkpoint_config.by_epoch=false", "checkpoint_config.interval=3",
                    "optimizer_config.update_interval=2"});
}

TEST_F(JobInSharedMemory, GivesTheLoneResultAndResumesToTheBit) {
  write_wide_recipe();
  const TensorMap wanted = all_tensors(train_job(kLone, "lone"));
  for (const Layout& layout : {kDdp, Layout{3}, kFsdp, Layout{3, "FULL_SHARD"}}) {
    const TensorMap straight = all_tensors(train_job(layout, "straight"));
    EXPECT_LE(distance(straight, wanted), 2e-5) << layout;
    EXPECT_EQ(distance(all_tensors(train_job(layout, "resumed", {"resume_from=straight/iter_3.pth"})), straight), 0)
        << layout;
  }
}

TEST_F(JobInSharedMemory, EndsWhenARankFailsOrDies) {
  write_wide_recipe();
  for (const Layout& layout : {kDdp, kFsdp}) {
    for (const std::string what : {"throw", "die"}) {
      fs::remove_all("run");
      const Finished failed = run_hookline(
          job_arguments(layout, "run",
                        {concat(R"(custom_hooks=[{"type": "Mishap", "iter": 5, "rank": 1, "what": ")", what, "\"}]")}));
      EXPECT_EQ(failed.status, 1);
      EXPECT_THAT(failed.err,
                  HasSubstr(what == "die" && layout.strategy != "ddp" ? "shards are lost" : "--resume-from run/"));
    }
  }
}

int64_t resident_megabytes() {
  return std::stoll(split(read_file("/proc/self/statm"), ' ').at(1)) * getpagesize() >> 20;
}

TEST(DiskOffload, BuildsTheSameModelWithLittleOfItInMemory) {
  const auto build = [] {
    at::manual_seed(0);
    const Dict arch{{"embed_dims", 768}, {"num_layers", 10}, {"num_heads", 12}, {"feedforward_channels", 3072}};
    return builtin_registries()->models.build(
        {{"type", "ImageClassifier"},
         {"backbone", Dict{{"type", "VisionTransformer"}, {"arch", arch}}},
         {"head", Dict{{"type", "LinearClsHead"}, {"in_channels", 768}, {"num_classes", 9}}},
         {"init_cfg", Dict{{"type", "TruncNormal"}, {"layer", "Linear"}}}});
  };
  const int64_t before = resident_megabytes();
  std::optional<DiskOffload> offload(std::in_place);
  const std::vector<at::Tensor> on_disk = build()->parameters();
  offload.reset();
  if (kCanMeasureMemory) {
    EXPECT_LT(resident_megabytes() - before, 100);  // Of 273.
  }
  EXPECT_GT(std::ranges::count_if(on_disk, is_mapped), 20);
  EXPECT_TRUE(std::ranges::equal(on_disk, build()->parameters(), &at::Tensor::equal));
}

using MappedCheckpoint = Scratch;

TEST_F(MappedCheckpoint, LeavesMemoryOnceReadUnlessItWasChanged) {
  write_pth("large.pth", Dict{{"large", at::ones({16 << 20})}});
  const at::Tensor large = read_pth("large.pth", Tensors::map).at("large").tensor();
  EXPECT_EQ(large.min().item<float>(), 1);
  const int64_t before = resident_megabytes();
  drop_pages(large);
  EXPECT_GE(before - resident_megabytes(), 60);
  drop_pages(large.mul_(2));
  EXPECT_EQ(large.min().item<float>(), 2);
}

TEST_F(MappedCheckpoint, ThatIsOverwrittenGivesAnErrorAndNoBusError) {
  const at::Tensor ones = at::ones({1 << 20});
  write_pth("large.pth", Dict{{"large", ones}});
  write_safetensors("large.safetensors", {{"large", ones}});
  for (const char* file : {"large.pth", "large.safetensors"}) {
    const Dict weights = read_pth(file, Tensors::map).dict();
    const auto mapped = MappedWeights::of(weights);
    EXPECT_NO_THROW(mapped->require_intact());
    fs::resize_file(file, 0);
    EXPECT_EQ(weights.at("large").tensor().add_(2).max().item<float>(), 2);
    EXPECT_THAT(failure_of([&] { mapped->require_intact(); }), Mentions(file, "overwritten"));
  }
}

TEST_F(MappedCheckpoint, KeepsWhatIsWrittenBesideATensorThatLeaves) {
  const at::Tensor ones = at::ones({kLeastMappedBytes + 5});
  write_pth("two.pth", Dict{{"a", ones}, {"b", ones * 2}});
  Dict weights = read_pth("two.pth", Tensors::map).dict();
  const at::Tensor second = weights.at("b").tensor().add_(1);
  drop_pages(weights.at("a").tensor());
  weights = {};
  EXPECT_EQ(second.min().item<float>(), 3);
}

using JobOfALargeModel = OnEachDevice;
ON_EACH_DEVICE(JobOfALargeModel);

/// The peak memory of the job's largest process, in MB.
double peak_of(const Strings& arguments) {
  Strings command{python(), source_dir() / "bench/measure.py"};
  std::ranges::copy(hookline_command(arguments), std::back_inserter(command));
  const Finished job = Process(command).wait();
  if (job.status != 0) throw Error(job.err);
  return std::stod(job.out);
}

TEST_P(JobOfALargeModel, HoldsLittleMoreThanItsShareFromStartToResume) {
  constexpr int kLayers = 36;
  constexpr double kLayerMegabytes = 1448 * 1448 * 4 / 1048576.0;
  write_job_recipe({device_option(), concat("model.dims=[6,", join(Strings(kLayers + 1, "1448"), ","), ",3]"),
                    "model.act_cfg.type=Tanh", R"(optimizer={"type": "SGD", "lr": 0.01, "momentum": 0.9})",
                    R"(runner={"type": "IterBasedRunner", "max_iters": 2})", "checkpoint_config.by_epoch=false",
                    "checkpoint_config.interval=1"});
  const double idle = peak_of(job_arguments(kFsdp, "idle", {"model.dims=[6,3]"}));
  const double first = peak_of(job_arguments(kFsdp, "straight"));
  const double resumed = peak_of(job_arguments(kFsdp, "resumed", {"resume_from=straight/iter_1.pth"}));
  if (kCanMeasureMemory && device().is_cpu()) {
    const double share = 3 * kLayers * kLayerMegabytes / 2;  // Weights, gradients and momentum.
    EXPECT_LE(std::max(first, resumed) - idle, 1.5 * share + kLayerMegabytes) << first << ' ' << resumed << ' ' << idle;
  }
  const TensorMap straight = all_tensors(read_pth("straight/latest.pth"));
  EXPECT_EQ(distance(all_tensors(read_pth("resumed/latest.pth")), straight), 0);
  EXPECT_LE(distance(all_tensors(train_job(kLone, "resumed")), straight), 2e-5);
  EXPECT_LE(
      distance(all_tensors(train_job({3, "FULL_SHARD"}, "resumed", {"resume_from=straight/iter_1.pth"})), straight),
      2e-5);
}

}  // namespace
}  // namespace hookline::test
