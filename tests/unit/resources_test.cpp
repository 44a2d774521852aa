#include "support/resources.h"

#include <latch>

#include "support/gpus.h"
#include "support/memory_budget.h"
#include "support/memory_gauge.h"
#include "support/side_by_side.h"
#include "tests/unit/fixture.h"

namespace torch_reduce::testing {
namespace {

constexpr int64_t kGibibyte = int64_t{1} << 30;

class ResourcesTest : public ::testing::Test {
 protected:
  ResourcesTest() { put("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB\n"); }

  void put(const std::string& name, const std::string& text) const {
    fs::create_directories((root_.path() / name).parent_path());
    write_file(root_.path() / name, text);
  }
  [[nodiscard]] Resources read(const Environment& variables = {}) const {
    return Resources::read(root_.path(), variables, 64);
  }

 private:
  TemporaryFolder root_{fs::temp_directory_path()};
};

TEST_F(ResourcesTest, AGroupAboveOursSetsTheLimits) {
  put("proc/self/cgroup", "0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/job/memory.max", std::to_string(8 * kGibibyte));
  put("sys/fs/cgroup/job/memory.current", std::to_string(5 * kGibibyte));
  put("sys/fs/cgroup/job/memory.stat", "anon 7\ninactive_file " + std::to_string(2 * kGibibyte));
  put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(read().cores, 3);
  EXPECT_EQ(read().total_bytes, 8 * kGibibyte);
  EXPECT_EQ(read().free_bytes, 5 * kGibibyte);
}

TEST_F(ResourcesTest, TheFirstVersionOfCgroupsCountsToo) {
  put("proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/a\n");
  put("sys/fs/cgroup/memory/a/memory.limit_in_bytes", std::to_string(4 * kGibibyte));
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "200000");
  put("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000");
  EXPECT_EQ(read().cores, 2);
  EXPECT_EQ(read().free_bytes, 4 * kGibibyte);
}

TEST_F(ResourcesTest, AFullPageCacheOfTheGroupsBelowIsFree) {
  put("proc/self/cgroup", "4:memory:/a\n");
  put("sys/fs/cgroup/memory/a/memory.limit_in_bytes", std::to_string(4 * kGibibyte));
  put("sys/fs/cgroup/memory/a/memory.usage_in_bytes", std::to_string(4 * kGibibyte));
  put("sys/fs/cgroup/memory/a/memory.stat", "inactive_file 0\nactive_file 0\ntotal_inactive_file " +
                                                std::to_string(kGibibyte) + "\ntotal_active_file " +
                                                std::to_string(2 * kGibibyte));
  EXPECT_EQ(read().free_bytes, 3 * kGibibyte);
}

TEST_F(ResourcesTest, SlurmIsObeyedWhereNothingEnforcesIt) {
  EXPECT_EQ(read().free_bytes, 32 * kGibibyte);
  const Resources job = read({{"SLURM_CPUS_PER_TASK", "4"}, {"SLURM_MEM_PER_CPU", "2048"}});
  EXPECT_EQ(job.cores, 4);
  EXPECT_EQ(job.free_bytes, 8 * kGibibyte);
}

TEST(Gpus, NvmlKnowsTheFreeMemoryOfACardAndOfASlice) {
  EXPECT_EQ(free_bytes_of({"card", 80}, MOCK_NVML), 30);
  EXPECT_EQ(free_bytes_of({"slice", 10}, MOCK_NVML), 4);
}

TEST(Gpus, WithoutAnAnswerTheBudgetIsStillThatOfTheGpu) {
  EXPECT_EQ(free_bytes_of({"sliced", 10}, MOCK_NVML), 10);
  EXPECT_EQ(free_bytes_of({"card", 80}, "no-such-library.so"), 80);
}

TEST(Gpus, WorkersTakeTurnsOnTheFirstAndOnIdleOnesOfItsKind) {
  const std::vector<Gpu> gpus = {{"card", 80},    {"card", 80},  {"idle", 80},
                                 {"unknown", 80}, {"idle2", 40}, {"idle3", 80}};
  GpuRotation rotation(stand_ins_for_first(gpus, MOCK_NVML));
  for (const int position : {0, 2, 5, 0}) EXPECT_EQ(rotation.next(), position);
  EXPECT_THAT(stand_ins_for_first(gpus, "no-such-library.so"), ElementsAre(0));
}

TEST(Gpus, NvmlListsEveryCard) {
  EXPECT_THAT(Nvml(MOCK_NVML).free_bytes_of_cards(), ElementsAre(30, 0, 79));
  EXPECT_THAT(Nvml("no-such-library.so").free_bytes_of_cards(), ElementsAre());
}

TEST(RunsThatFit, TheScarcestMemoryThatTheProgramUsesDecides) {
  const FreeMemory before{120 * kGibibyte, {80, 1}};
  EXPECT_EQ(runs_that_fit(before, {110 * kGibibyte, {78, 1}}, true), 4);
  EXPECT_EQ(runs_that_fit(before, {118 * kGibibyte, {70, 1}}, true), 2);
  EXPECT_EQ(runs_that_fit(before, {118 * kGibibyte, {10, 1}}, true), 1);
  EXPECT_EQ(runs_that_fit(before, {20 * kGibibyte, {80, 1}}, false), 1);
}

TEST(RunsThatFit, AProgramOnAGpuThatCannotBeSeenRunsAlone) {
  const FreeMemory free{120 * kGibibyte, {80}};
  EXPECT_EQ(runs_that_fit(free, free, true), 1);
  EXPECT_EQ(runs_that_fit(free, free, false), 40);
}

using Footprint = GraphTest;

TEST_F(Footprint, AnEditThatMakesAHugeTensorFailsBeforeItFillsMemory) {
  Graph edited = graph("return x * y", {"f32[40000,1]", "f32[40000,1]"});
  edited.bases[1].sizes = {1, 40000};
  const auto failure = evaluator->evaluate(edited, {}).failure;
  EXPECT_TRUE(failure && failure->is_out_of_memory);
  edited.bases[1].sizes = {1, 400};
  EXPECT_FALSE(evaluator->evaluate(edited, {}).failure);
}

TEST_F(Footprint, AnEditCannotRaiseItsOwnLimit) {
  Graph edited = graph("return x[:2].neg()", {"f32[4]"});
  edited.bases[0].fill = {};
  edited.bases[0].sizes = {1'200'000'000};
  const auto failure = evaluator->evaluate(edited, {}).failure;
  EXPECT_TRUE(failure && failure->is_out_of_memory);
}

TEST(MemoryBudget, ALargeCandidateRunsAloneAndSmallOnesTogether) {
  MemoryBudget room;
  room.resize(10);
  std::stop_source given_up;
  given_up.request_stop();
  {
    const MemoryBudget::Lease large(room, 25, {});
    EXPECT_THROW(MemoryBudget::Lease(room, 1, given_up.get_token()), Stopped);
  }
  const MemoryBudget::Lease first(room, 5, given_up.get_token());
  EXPECT_NO_THROW(MemoryBudget::Lease(room, 5, given_up.get_token()));
}

TEST(SideBySide, RunsAsManyAtOnceAsItHasThreads) {
  std::latch all_begun(3);
  std::vector<int> done(3);
  side_by_side(3, 3, [&](size_t index) {
    all_begun.arrive_and_wait();
    ++done[index];
  });
  EXPECT_THAT(done, ElementsAre(1, 1, 1));
}

TEST(SideBySide, BeginsNoMoreAfterAnErrorAndThrowsIt) {
  std::vector<size_t> begun;
  const auto work = [&](size_t index) {
    begun.push_back(index);
    if (index == 1) throw Error("the second");
  };
  EXPECT_EQ(error_of([&] { side_by_side(4, 1, work); }), "the second");
  EXPECT_THAT(begun, ElementsAre(0, 1));
}

}  // namespace
}  // namespace torch_reduce::testing
