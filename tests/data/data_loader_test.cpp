#include <hookline/data/data_loader.h>

#include <atomic>
#include <random>

#include <hookline/data/tensor_dataset.h>
#include <hookline/formats/pth.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>

namespace hookline::test {
namespace {

struct Numbers : Dataset {
  explicit Numbers(int64_t count, int64_t broken = -1) : count(count), broken(broken) {}
  int64_t size() const override { return count; }
  Sample get(int64_t index, Random& random) const override {
    ++reads;
    if (index == broken) throw std::runtime_error("unreadable");
    return {{"index", at::tensor(index)}, {"noise", at::tensor(random.uniform())}};
  }

  int64_t count;
  int64_t broken;
  mutable std::atomic<int64_t> reads = 0;
};

TensorMap read_pass(Loader& loader, const Pass& pass) {
  TensorMap all{{"index", at::empty({0}, at::kLong)}, {"noise", at::empty({0}, at::kDouble)}};
  loader.start(pass);
  for (int64_t i = pass.first_batch; i < loader.size(); ++i) {
    for (const auto& [name, field] : loader.next()) all.at(name) = at::cat({all.at(name), field.flatten()});
  }
  return all;
}

using Loading = Scratch;

TEST_F(Loading, WorkersChangeNothingAndASeekReplaysNothing) {
  std::mt19937 random(0);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 40; ++trial) {
    const auto dataset = std::make_shared<Numbers>(8 + below(50));
    LoaderOptions options{
        .batch_size = 1 + below(8), .workers = 0, .drop_last = trial % 2 == 0, .prefetch_factor = 1 + below(3)};
    DataLoader alone(dataset, options);
    const TensorMap whole = read_pass(alone, {.seed = 5, .epoch = trial});
    EXPECT_EQ(whole.at("index").numel(),
              dataset->count - (options.drop_last ? dataset->count % options.batch_size : 0));

    options.workers = 1 + below(4);
    DataLoader threaded(dataset, options);
    threaded.start({});
    threaded.next();
    threaded.stop();
    dataset->reads = 0;
    const int64_t first = below(static_cast<int>(threaded.size()));
    const TensorMap rest = read_pass(threaded, {.seed = 5, .epoch = trial, .first_batch = first});
    for (const auto& [name, field] : rest)
      EXPECT_TRUE(field.equal(whole.at(name).slice(0, first * options.batch_size)));
    EXPECT_EQ(dataset->reads, rest.at("index").numel());
  }
}

TEST_F(Loading, RowsThatAreCopiedAtOnceEqualSamplesOneByOne) {
  const at::Tensor index = at::arange(23), noise = at::rand({23, 6}, at::kDouble);
  const auto whole = std::make_shared<TensorDataset>(TensorMap{{"index", index}, {"noise", noise}});
  const auto strided =
      std::make_shared<TensorDataset>(TensorMap{{"index", index}, {"noise", noise.t().contiguous().t()}});
  ASSERT_NE(whole->plain_rows(), nullptr);
  ASSERT_EQ(strided->plain_rows(), nullptr);
  for (int trial = 0; trial < 12; ++trial) {
    const LoaderOptions options{.batch_size = 1 + trial, .workers = trial % 3, .repeats = 1 + trial % 2};
    DataLoader at_once(whole, options), one_by_one(strided, options);
    for (DataLoader* loader : {&at_once, &one_by_one}) loader->split(trial % 2, 2);
    const TensorMap expected = read_pass(one_by_one, {.seed = 3, .epoch = trial});
    for (const auto& [name, field] : read_pass(at_once, {.seed = 3, .epoch = trial}))
      EXPECT_TRUE(field.equal(expected.at(name))) << name << " in trial " << trial;
  }
}

TEST_F(Loading, ShufflesAsPyTorchsSamplerAndDrawsAnewEachEpoch) {
  DataLoader loader(std::make_shared<Numbers>(50), {.batch_size = 7});
  const TensorMap first = read_pass(loader, {.seed = 11, .epoch = 2});
  const TensorMap second = read_pass(loader, {.seed = 11, .epoch = 3});
  EXPECT_FALSE(at::isin(first.at("noise"), second.at("noise")).any().item<bool>());
  write_pth("order.pth", second.at("index"));
  EXPECT_TRUE(python_succeeds(R"(
sampler = torch.utils.data.DistributedSampler(range(50), num_replicas=1, rank=0, seed=11)
sampler.set_epoch(3)
assert list(sampler) == torch.load("order.pth").tolist()
)"));
}

TEST_F(Loading, AWorkersErrorArrivesInPlaceOfItsBatch) {
  DataLoader loader(std::make_shared<Numbers>(40, 9), {.batch_size = 4, .workers = 3, .shuffle = false});
  loader.start({});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(loader.next().at("index")[0].item<int>(), 4 * i);
  EXPECT_EQ(failure_of([&] { loader.next(); }), "loading sample 9: unreadable");
}

TEST_F(Loading, SamplesOfUnequalShapeAreNamed) {
  struct Ragged : Dataset {
    int64_t size() const override { return 2; }
    Sample get(int64_t index, Random& /*random*/) const override { return {{"x", at::ones({index + 1})}}; }
  };
  DataLoader loader(std::make_shared<Ragged>(), {.batch_size = 2, .shuffle = false});
  EXPECT_THAT(failure_of([&] { read_pass(loader, {}); }), Mentions("sample 1", "\"x\"", "[2]", "[1]"));
}

using Pinning = OnEachDevice;
ON_EACH_DEVICE(Pinning);

TEST_P(Pinning, BatchesArePinnedOnlyForAGpuAndArriveOnTheDevice) {
  struct Watched : Loader {
    int64_t size() const override { return inner.size(); }
    void start(const Pass& pass) override { inner.start(pass); }
    Batch next() override { return last = inner.next(); }
    DataLoader inner{std::make_shared<Numbers>(4), {.batch_size = 2}};
    Batch last;
  };
  const auto loader = std::make_shared<Watched>();
  Runner runner(std::make_shared<LooseParameters>(std::vector{at::ones({1})}), {.device = GetParam()});
  runner.run(loader);
  EXPECT_EQ(loader->last.at("index").is_pinned(), device().is_cuda());
  EXPECT_EQ(runner.batch().at("index").device(), device());
  EXPECT_TRUE(runner.batch().at("index").cpu().equal(loader->last.at("index")));
}

}  // namespace
}  // namespace hookline::test
