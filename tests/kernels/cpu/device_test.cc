// The device: what it learns of the host, its buffers and its threads.

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/backends/cpu/thread_pool.h"
#include "kernels/discovery.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

class Host : public ::testing::Test {
 protected:
  ~Host() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  const std::filesystem::path root_ =
      ::testing::TempDir() + "hone-host-" + std::to_string(getpid());
};

TEST_F(Host, TheTightestAncestorLimitsAUnifiedCgroup) {
  const int unlimited = DescribeHost(root_).compute_units;
  Put("proc/self/cgroup", "0::/pods/one\n");
  Put("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  Put("sys/fs/cgroup/pods/one/memory.max", "max\n");
  EXPECT_EQ(DescribeHost(root_).compute_units, unlimited);
  Put("sys/fs/cgroup/pods/cpu.max", "50000 100000\n");
  Put("sys/fs/cgroup/pods/memory.max", "1048576\n");
  EXPECT_EQ(DescribeHost(root_).compute_units, 1);
  EXPECT_EQ(DescribeHost(root_).memory_bytes, 1048576);
}

TEST_F(Host, AnOlderCgroupLimitsThreadsToo) {
  Put("proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/docker/1\n");
  Put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  Put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(DescribeHost(root_).compute_units, 1);
}

TEST_F(Host, TheAffinityMaskLimitsThreads) {
  std::jthread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(DescribeHost().compute_units, 1);
  }).join();
}

TEST_F(Host, ReadsTheModelAndItsDataCaches) {
  Put("proc/cpuinfo", "vendor_id\t: Acme\nmodel name\t: Rocket: 9\n\nmodel name\t: Other\n");
  int index = 0;
  for (const auto& [type, level, size] : {std::array{"Data", "1", "48K"},
                                          {"Instruction", "1", "32K"},
                                          {"Unified", "2", "2048K"},
                                          {"Unified", "3", "30720K"}}) {
    const std::string folder = "sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index++);
    Put(folder + "/type", type);
    Put(folder + "/level", level);
    Put(folder + "/size", size);
  }
  const DeviceInfo info = DescribeHost(root_);
  EXPECT_EQ(info.vendor, "Acme");
  EXPECT_EQ(info.name, "Rocket: 9");
  EXPECT_EQ(info.l1_bytes, 48 << 10);
  EXPECT_EQ(info.l2_bytes, 2 << 20);
  EXPECT_EQ(info.last_level_cache_bytes, 30 << 20);
}

TEST_F(Host, GenerationsThatShareANameAreDifferentModels) {
  const auto describe = [&](const std::string& family, const std::string& cache) {
    Put("proc/cpuinfo", "model name\t: AMD EPYC\ncpu family\t: " + family + "\nmodel\t\t: 1\n");
    Put("sys/devices/system/cpu/cpu0/cache/index0/type", "Data");
    Put("sys/devices/system/cpu/cpu0/cache/index0/level", "1");
    Put("sys/devices/system/cpu/cpu0/cache/index0/size", cache);
    return DescribeHost(root_);
  };
  const DeviceInfo one = describe("25", "32K");
  for (const DeviceInfo& other : {describe("26", "32K"), describe("25", "48K")}) {
    EXPECT_NE(other.Model(), one.Model());
    EXPECT_EQ(other.ReleasedModel(), one.ReleasedModel());
  }
}

TEST(Buffers, SlicesShareBytesAndRangesAreChecked) {
  const auto device = OpenDevice("cpu", {}).value();
  const auto buffer = device->Allocate(8192).value();
  const auto slice = buffer->Slice(4096, 2).value();
  Bytes bytes = {std::byte{1}, std::byte{2}};
  ASSERT_TRUE(slice->Write(0, bytes).ok());
  ASSERT_TRUE(buffer->Read(4097, absl::MakeSpan(bytes).first(1)).ok());
  EXPECT_EQ(bytes[0], std::byte{2});
  EXPECT_FALSE(slice->Write(1, bytes).ok());
  EXPECT_EQ(device->Allocate(0).value()->size(), 0);
  EXPECT_TRUE(absl::IsResourceExhausted(device->Allocate(int64_t{1} << 50).status()));
}

TEST(Device, PlansRunFromSeveralThreadsAtOnce) {
  const auto device = OpenDevice("cpu", {}).value();
  std::vector<std::jthread> callers;
  for (const char* words : {"softmax --shape 40x700", "matmul --shape 50x60x70 --dtype f16",
                            "matmul --shape 1x600x70"}) {
    callers.emplace_back([&device, problem = testing::MakeProblem(words)] {
      for (int round = 0; round < 3; ++round) {
        EXPECT_EQ(testing::CheckConfig(*device, problem, DefaultConfig(problem, device->info())),
                  absl::OkStatus());
      }
    });
  }
}

TEST(FullDevice, MeasuresLimits) {
  const DeviceLimits limits = OpenDevice("cpu", {}).value()->MeasureLimits(DType::kBf16).value();
  EXPECT_GT(limits.bytes_per_second, 1e6);
  EXPECT_LT(limits.bytes_per_second, 1e13);
  EXPECT_GT(limits.flops, 1e6);
  EXPECT_LT(limits.flops, 1e15);
}

TEST(ThreadPool, RunsEachItemOnceOnTheThreadsAskedFor) {
  ThreadPool pool;
  pool.Grow(5);
  for (int round = 0; round < 2000; ++round) {
    const int threads = 1 + round % 5;
    std::vector<std::atomic<int>> runs(round % 23);
    pool.For(threads, std::ssize(runs),
             [&](int64_t item, int thread) { runs[item] += thread < threads ? 1 : 100; });
    for (const auto& count : runs) ASSERT_EQ(count, 1);
  }
}

int RunnableThreads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string stat;
    std::getline(std::ifstream(task.path() / "stat"), stat);
    count += stat.find(") R ") != std::string::npos;
  }
  return count;
}

TEST(ThreadPool, WorkersSleepWhenIdleAndWakeForWork) {
  ThreadPool pool;
  pool.Grow(3);
  for (int round = 0; round < 2; ++round) {
    // This ends only if three threads are in it at once.
    std::atomic<int> arrived = 0;
    pool.For(3, 3, [&](int64_t, int) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    // This ends only if they stop spinning.
    while (RunnableThreads() > 1) std::this_thread::yield();
  }
}

}  // namespace
}  // namespace hone::cpu
