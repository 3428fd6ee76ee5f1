#include <gtest/gtest.h>

#include <filesystem>

#include "kernels/backends/gpu/recipe.h"
#include "kernels/backends/gpu/runtime/binary_folder.h"
#include "tests/kernels/gpu/test_device.h"

namespace hone::gpu {
namespace {

TEST(OpenClDevice, NamesTheDevicesWhenOneIsUnknown) {
  const absl::Status status = hone::OpenDevice("opencl:99", {}).status();
  EXPECT_TRUE(absl::IsNotFound(status));
  EXPECT_NE(status.message().find("cpu, opencl:0"), std::string::npos) << status;
}

TEST(OpenClDevice, RefusesABufferPastItsLimit) {
  EXPECT_TRUE(absl::IsResourceExhausted(TestDevice().Allocate(int64_t{1} << 50).status()));
}

TEST(OpenClDevice, FillsCopiesAndComparesAtAnyOffset) {
  const auto buffer = TestDevice().Allocate(10000).value();
  ASSERT_TRUE(buffer->Fill(0, 10000, std::byte{7}).ok());
  EXPECT_TRUE(buffer->Equals(0, *buffer, 16, 9984).value());
  ASSERT_TRUE(buffer->Fill(9999, 1, std::byte{9}).ok());
  EXPECT_FALSE(buffer->Equals(0, *buffer, 16, 9984).value());
  EXPECT_FALSE(buffer->Equals(0, *buffer, 3, 9997).value());
  EXPECT_TRUE(buffer->Equals(0, *buffer, 3, 9996).value());
  ASSERT_TRUE(buffer->CopyFrom(1, *buffer, 9998, 2).ok());
  Bytes start(4);
  ASSERT_TRUE(buffer->Read(0, absl::MakeSpan(start)).ok());
  EXPECT_EQ(start, (Bytes{std::byte{7}, std::byte{7}, std::byte{9}, std::byte{7}}));
}

TEST(OpenClDevice, AFailedBuildShowsTheCompilersLog) {
  Recipe recipe;
  recipe.Append("__kernel void broken() { no_such_name = 1; }");
  const absl::Status status = MakeRecipePlan(recipe, TestDevice()).status();
  EXPECT_NE(status.message().find("no_such_name"), std::string::npos) << status;
}

TEST(FullOpenClDevice, MeasuresItsLimits) {
  for (DType dtype : {DType::kF32, DType::kF16}) {
    const absl::StatusOr<DeviceLimits> limits = TestDevice().MeasureLimits(dtype);
    ASSERT_EQ(limits.status(), absl::OkStatus());
    EXPECT_GT(limits->bytes_per_second, 0);
    EXPECT_GT(limits->flops, 0);
  }
}

// A CPU driver would fault in the test's own process.
TEST(FullOpenClDevice, WorksAgainOrSaysThatItIsDownAfterAKernelFaults) {
  Device& device = TestDevice();
  if (!device.info().is_gpu) GTEST_SKIP() << "it needs a GPU";
  const auto writing_at = [&](int64_t offset) {
    Recipe recipe;
    recipe.Append("__kernel void poke(__global uchar* to, long at) { to[at] = 7; }");
    recipe.launches = {{"poke", {{"to", Memory::kOutput}, {"at", offset}}}};
    return MakeRecipePlan(recipe, device).value();
  };
  const auto sound = writing_at(0);
  const auto wild = writing_at(int64_t{1} << 44);
  for (int round = 0; round < 2; ++round) {
    const auto old = device.Allocate(1).value();
    ASSERT_EQ(sound->Run({.outputs = {old.get()}}).status(), absl::OkStatus());
    const absl::Status fault = wild->Run({.outputs = {old.get()}}).status();
    ASSERT_TRUE(absl::IsAborted(fault)) << fault;
    EXPECT_TRUE(old->lost());

    const auto fresh = device.Upload(Bytes(1));
    // NVIDIA's driver gives a process no other context after such a fault.
    if (device.IsDown()) {
      EXPECT_TRUE(absl::IsAborted(fresh.status())) << fresh.status();
      return;
    }
    ASSERT_EQ(fresh.status(), absl::OkStatus());
    ASSERT_EQ(sound->Run({.outputs = {fresh->get()}}).status(), absl::OkStatus());
    std::byte written;
    ASSERT_EQ((*fresh)->Read(0, {&written, 1}), absl::OkStatus());
    EXPECT_EQ(written, std::byte{7});
    EXPECT_TRUE(absl::IsDataLoss(old->Read(0, {&written, 1})));
    EXPECT_TRUE(absl::IsDataLoss(sound->Run({.outputs = {old.get()}}).status()));
  }
}

TEST(BinaryFolder, GivesBackOnlyAWholeBinaryOfTheSameKey) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::path(::testing::TempDir()) / absl::StrCat("hone-binaries-", getpid());
  const std::string binary("built\0code", 10);
  SaveBinary(folder, "source", binary);
  EXPECT_EQ(LoadBinary(folder, "source"), binary);
  EXPECT_EQ(LoadBinary(folder, "other source"), std::nullopt);
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file()) fs::resize_file(file, file.file_size() - 1);
  }
  EXPECT_EQ(LoadBinary(folder, "source"), std::nullopt);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace hone::gpu
