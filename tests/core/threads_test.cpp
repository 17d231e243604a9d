#include <hookline/core/threads.h>

#include <sched.h>

#include <hookline/core/scope_exit.h>
#include <hookline/tests/support/process.h>
#include <hookline/tests/support/training.h>
#include <hookline/tests/support/variables.h>

namespace hookline::test {
namespace {

class Threads : public Scratch {
 protected:
  /// On a machine with these files.
  static std::optional<double> quota_with(const std::map<std::string, std::string>& files) {
    fs::remove_all("root");
    for (const auto& [name, text] : files) write_file("root" / fs::path(name), text + '\n');
    return cpu_quota("root");
  }

  Variables variables_{{"OMP_NUM_THREADS", ""}, {"MKL_NUM_THREADS", ""}};
};

TEST_F(Threads, TheQuotaIsTheLeastOfTheCgroupsAboveInVersion2) {
  const auto quota = [](const std::string& own, const std::string& top, const std::string& pod,
                        const std::string& job) {
    return quota_with({{"proc/self/mountinfo", "31 24 0:27 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw"},
                       {"proc/self/cgroup", "0::" + own},
                       {"sys/fs/cgroup/cpu.max", top + " 100000"},
                       {"sys/fs/cgroup/pod/cpu.max", pod + " 100000"},
                       {"sys/fs/cgroup/pod/job:1/cpu.max", job + " 50000"}});
  };
  EXPECT_EQ(quota("/pod/job:1", "max", "max", "max"), std::nullopt);
  EXPECT_EQ(quota("/pod/job:1", "max", "800000", "125000"), 2.5);
  EXPECT_EQ(quota("/pod/job:1", "max", "200000", "max"), 2);
  EXPECT_EQ(quota("/pod/job:1", "50000", "200000", "125000"), 0.5);
  EXPECT_EQ(quota("/", "400000", "100000", "50000"), 4);
  EXPECT_EQ(quota("/../elsewhere", "400000", "100000", "50000"), 4);
  EXPECT_EQ(quota_with({}), std::nullopt);
}

TEST_F(Threads, TheQuotaIsFoundInVersion1OnAHostAndInAContainer) {
  const auto quota = [](const std::string& mounted, const std::string& top, const std::string& docker) {
    return quota_with({{"proc/self/mountinfo", concat("40 36 0:35 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n",
                                                      "41 36 0:36 / /cg/unified rw - cgroup2 cgroup2 rw\n42 36 0:37 ",
                                                      mounted, " /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct")},
                       {"proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/"},
                       {"cg/cpu,cpuacct/cpu.cfs_quota_us", top},
                       {"cg/cpu,cpuacct/cpu.cfs_period_us", "100000"},
                       {"cg/cpu,cpuacct/docker/cpu.cfs_quota_us", docker},
                       {"cg/cpu,cpuacct/docker/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(quota("/", "-1", "-1"), std::nullopt);
  EXPECT_EQ(quota("/", "-1", "300000"), 3);
  EXPECT_EQ(quota("/docker/abc", "400000", "100000"), 4);
}

TEST_F(Threads, TheCommandKeepsToItsAffinityMask) {
  cpu_set_t usual;
  ASSERT_EQ(sched_getaffinity(0, sizeof usual, &usual), 0);
  const ScopeExit restore([&] { sched_setaffinity(0, sizeof usual, &usual); });
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(available_cpus(), 1);
  write_small_recipe({"runner.max_epochs=1"});
  EXPECT_THAT(run_hookline({"train", "exp.json"}).out, HasSubstr("with 1 thread"));
}

/// Each case needs a process whose threads have not been set.
TEST_F(Threads, OnlyADefaultIsLowered) {
  if (available_cpus() < 2 || at::intraop_default_num_threads() < 2) GTEST_SKIP() << "needs two cores";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto limit = [](const char* variable, int chosen) {
    fs::remove_all(fs::current_path());  // The child's own scratch folder.
    if (variable != nullptr) setenv(variable, "2", 1);
    if (chosen > 0) at::set_num_threads(chosen);
    limit_default_threads(2);
    limit_default_threads(/*local_ranks=*/100'000);
    _exit(at::get_num_threads());
  };
  EXPECT_EXIT(limit(nullptr, 0), testing::ExitedWithCode(1), "");
  EXPECT_EXIT(limit(nullptr, 99), testing::ExitedWithCode(99), "");
  EXPECT_EXIT(limit("OMP_NUM_THREADS", 0), testing::ExitedWithCode(2), "");
  EXPECT_EXIT(limit("MKL_NUM_THREADS", 0), testing::ExitedWithCode(2), "");
}

}  // namespace
}  // namespace hookline::test
