// OpenCL devices and drivers unlike those that hone was written on.

#include "nlohmann/json.hpp"
#include "tests/e2e/operations/fixture.h"

namespace hone::testing {
namespace {

class StrangeDevices : public Operations {
 protected:
  StrangeDevices() { AllowFaults(); }

  Json Run(const std::string& device, const std::string& problem = "matmul --shape 4x4x4") const {
    return Ask("run " + problem + " -o y.npy --tune never --device " + device);
  }
  ::testing::AssertionResult RunFails(const std::string& cause) const {
    return Fails(1, "run matmul --shape 4x4x4 -o y.npy --tune never --device opencl:0", cause);
  }
};

TEST_F(StrangeDevices, WorkOnTheCpuOpensNoGpu) {
  Inject("poses-as-amd");
  Run("cpu");
  Text("tune softmax --shape 8x8 --device cpu --trials 2");
  Text("cache list");
  EXPECT_EQ(scratch_.Read("opencl-calls"), "");
}

TEST_F(StrangeDevices, ACompilerThatCrashesTakesOnlyAWorkerAndBlamesNoConfig) {
  Inject("compiler-crash");
  const auto daemon = StartDaemon();
  EXPECT_TRUE(RunFails("its driver or its machine is at fault"));
  EXPECT_TRUE(Fails(1, "tune matmul --shape 4x4x4 --device opencl:0", "its driver or its machine"));
  EXPECT_EQ(Ask("cache list")["entries"].size(), 0);
  Mend("compiler-crash");
  EXPECT_EQ(Run("opencl:0")["origin"], "ORIGIN_DEFAULT");
}

TEST_F(StrangeDevices, AFullDiskUnderTheCompilerIsNamedAndBlamesNoConfig) {
  const auto daemon = StartDaemon();
  const std::string tune = "tune matmul --shape 4x4x4 --device opencl:0 --trials 1";
  Inject("no-room-to-build");
  EXPECT_TRUE(RunFails("POCL_CACHE_DIR"));
  EXPECT_TRUE(Fails(1, tune, "No space left on device"));
  EXPECT_EQ(Ask("cache list")["entries"].size(), 0);
  Mend("no-room-to-build");
  EXPECT_EQ(Ask(tune)["failures"], 0);
}

TEST_F(StrangeDevices, ADamagedProgramInTheDriversCacheIsLeftBehind) {
  const Json before = Run("opencl:0");
  int damaged = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(scratch_.folder())) {
    if (file.path().filename() != "program.bc") continue;
    std::filesystem::resize_file(file, file.file_size() / 2);
    ++damaged;
  }
  ASSERT_GT(damaged, 0);
  const auto daemon = StartDaemon();
  EXPECT_EQ(Run("opencl:0")["config"], before["config"]);
}

TEST_F(StrangeDevices, AHomeThatCannotBeWrittenIsNamedWithItsCure) {
  environment_.push_back("HOME=" + scratch_.Write("not-a-folder", ""));
  EXPECT_TRUE(Fails(2, "run softmax --shape 4 -o y.npy --device opencl:0 --cache c.db",
                    "name another folder in POCL_CACHE_DIR"));
  environment_.push_back("POCL_CACHE_DIR=" + scratch_.Path("pocl"));
  EXPECT_EQ(Run("opencl:0 --cache c.db")["device"], "opencl:0");
}

TEST_F(StrangeDevices, AnOldOpenClIsRefusedByNameAndAutoTakesTheCpu) {
  Inject("poses-as-gpu");
  Inject("old-opencl");
  EXPECT_TRUE(Holds(Ask("devices")["notes"].dump(), "OpenCL 1.1 Mesa, and hone needs OpenCL 1.2"));
  EXPECT_EQ(Run("auto")["device"], "cpu");
}

TEST_F(StrangeDevices, ADefaultThatCannotLaunchIsTriedOnceAndGivesWay) {
  Inject("poses-as-gpu");
  const std::string problem = "matmul --shape 64x64x64";
  const std::string usual = Ask("explain " + problem)["config"];
  scratch_.Write("too-large", "ITEMS_M");
  for (int run = 0; run < 2; ++run) {
    const Json served = Run("auto", problem);
    EXPECT_EQ(served["device"], "opencl:0");
    EXPECT_NE(served["config"], usual);
  }
  const std::string trials = Text("cache show " + problem);
  EXPECT_EQ(CountOf(trials, usual), 1) << trials;
  EXPECT_TRUE(Holds(trials, "as built it can have 1"));
}

TEST_F(StrangeDevices, AutoLeavesAGpuThatRunsNothing) {
  Inject("poses-as-gpu");
  Inject("failed-build");
  const auto daemon = StartDaemon();
  EXPECT_EQ(Run("auto")["device"], "cpu");
  EXPECT_TRUE(RunFails("cannot run even a trivial kernel"));
}

TEST_F(StrangeDevices, AmdsGpuGetsSubGroupsACacheSizeAndALeaseByItsAddress) {
  Inject("poses-as-amd");
  const Json device = Ask("devices")["devices"][1];
  EXPECT_TRUE(Holds(device["features"].dump(), "sub-groups"));
  EXPECT_TRUE(scratch_.Has("leases/gpu-0000-c3-00.0"));
  Run("gpu --config parallel:reduce=subgroup", "softmax --shape 4x100");
  // Timing rotates among copies of the operands, which must not all fit the last cache.
  Text("bench softmax --shape 16x1000 --device gpu");
  EXPECT_GT(CountOf(scratch_.Read("opencl-calls"), "buffer\n"), 100);
}

TEST_F(StrangeDevices, AnExclusiveGpuIsServedAndTunedInTurn) {
  Inject("exclusive-gpu");
  const auto daemon = StartDaemon();
  EXPECT_EQ(Run("auto")["device"], "opencl:0");
  EXPECT_TRUE(scratch_.Has("leases/gpu-61616161616161616161616161616100"));
  const std::string tune = "tune matmul --shape 4x4x4 --device gpu --trials 2";
  EXPECT_EQ(Ask(tune)["failures"], 0);
  EXPECT_EQ(Run("gpu")["origin"], "ORIGIN_TUNED");

  const client::Session session = Connect().OpenSession().value();
  ASSERT_TRUE(Connect().Upload(session, ConstantMatmul(4, 4, 4, 1, 1).inputs(0), "gpu").ok());
  EXPECT_TRUE(Fails(1, tune, "EXCLUSIVE_PROCESS"));
}

}  // namespace
}  // namespace hone::testing
