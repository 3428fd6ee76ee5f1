// The families for quantised weights against the reference, with each way to multiply.

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/catalog.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

using testing::MakeProblem;

std::vector<std::string> IsasAndExtensions() {
  const DeviceInfo host = DescribeHost();
  std::vector<std::string> names(host.features.begin(), host.features.end());
  for (const std::string& isa : host.isas) {
    if (isa != "avx3_bf16" && !isa.starts_with("sve")) names.push_back(isa);
  }
  return names;
}

class EachDot : public ::testing::TestWithParam<std::string> {
 protected:
  // Up to `count` of each family; none if the instruction set adds nothing for this problem.
  std::vector<Config> Sample(const Problem& problem, int count) {
    std::vector<Config> configs;
    for (const Family* family : FamiliesFor(problem, device_.info())) {
      Space space = family->SpaceFor(problem, device_.info());
      if (std::ranges::count(space.axes().front().values, Value(GetParam())) == 0) continue;
      space.Require("it is under test",
                    [](const Config& c) { return c.word("isa") == GetParam(); });
      for (const Config& config : space.Sample(count, random_)) configs.push_back(config);
    }
    return configs;
  }

  void Check(const Problem& problem, int count) {
    for (const Config& config : Sample(problem, count))
      EXPECT_EQ(testing::CheckConfig(device_, problem, config), absl::OkStatus());
  }

  void CheckRandomProblems(int count) {
    for (int i = 0; i < count; ++i)
      Check(testing::RandomQuantized(testing::kSoftmaxDTypes[i % 5], 50, random_), 2);
  }

  CpuDevice device_{[] {
    DeviceInfo info = DescribeHost();
    info.compute_units = 3;
    return info;
  }()};
  std::mt19937_64 random_{1};
};
using FullEachDot = EachDot;

TEST_P(EachDot, RandomProblems) { CheckRandomProblems(60); }

TEST_P(FullEachDot, RandomProblems) {
  random_.seed(2);
  CheckRandomProblems(1500);
}

TEST_P(EachDot, TileEdges) {
  for (const char* form :
       {"--b-bits 4 --b-group 32 --quantize-a --b-zeros-shape 70",
        "--b-bits 4 --b-group 48 --dtype bf16", "--dtype qasymm8 --zero-point 3"}) {
    const Problem problem = MakeProblem(absl::StrCat("matmul --shape 8x70x200 ", form));
    for (const Config& config : Sample(problem, 2))
      EXPECT_EQ(testing::CheckTileEdges(device_, problem, config), absl::OkStatus());
  }
}

TEST_P(EachDot, SeveralBlocksAndSlices) {
  Check(MakeProblem("matmul --shape 101x83x700 --b-bits 4 --b-group 208 --quantize-a"), 4);
  Check(MakeProblem("matmul --shape 53x131x300 --b-bits 8 --b-group 32 --dtype f16"), 3);
  Check(MakeProblem("matmul --shape 2x17x70000 --b-bits 4 --b-group 49152 --quantize-a"), 1);
}

TEST_P(EachDot, IntegersInWholeBlocks) {
  Check(MakeProblem("matmul --shape 176x50x320 --dtype qasymm8 --zero-point 130"), 8);
  Check(
      MakeProblem("matmul --shape 48x33x128 --dtype qasymm8_signed --zero-point -7 --out-scale 9"),
      6);
}

TEST_P(EachDot, ScalesThatF16Holds) {
  const Problem problem =
      MakeProblem("matmul --shape 5x70x200 --b-bits 4 --b-group 32 --quantize-a");
  std::vector<Bytes> inputs = RandomInputs(problem, random_);
  for (size_t i = 0; i < inputs.back().size() / 4; ++i)
    StoreElement(DType::kF32, std::ldexp(1 + random_() % 2000, -24), inputs.back().data(), i);
  for (const Config& config : Sample(problem, 2))
    EXPECT_EQ(testing::CheckRun(device_, problem, config, inputs), absl::OkStatus());
}

TEST_P(EachDot, NothingSaturatesOrWraps) {
  for (const char* form : {"qasymm8", "qasymm8_signed --zero-point -128 --b-zeros-shape 1",
                           "qasymm8 --b-dtype u8 --b-zeros-shape 1", "qasymm8 --b-bits 4"}) {
    const Problem problem = MakeProblem(absl::StrCat("matmul --shape 3x5x70001 --dtype ", form));
    for (const Config& config : Sample(problem, 1)) {
      EXPECT_EQ(testing::CheckRun(device_, problem, config, testing::ExtremeIntegers(problem)),
                absl::OkStatus());
    }
  }
}

TEST_P(EachDot, RoundingKeepsZerosAndPassesNanToItsRowAlone) {
  const Problem problem = MakeProblem("matmul --shape 4x9x70 --b-bits 4 --b-group 32 --quantize-a");
  std::vector<Bytes> inputs = RandomInputs(problem, random_);
  for (int l = 0; l < 70; ++l) {
    StoreElement(DType::kF32, 0, inputs[0].data(), l);
    StoreElement(DType::kF32, 1e-42 * l, inputs[0].data(), 70 + l);
  }
  StoreElement(DType::kF32, NAN, inputs[0].data(), 2 * 70 + 69);
  for (const Config& config : Sample(problem, 2))
    EXPECT_EQ(testing::CheckRun(device_, problem, config, inputs), absl::OkStatus());
}

const auto kDotName = [](const auto& test) { return test.param; };
INSTANTIATE_TEST_SUITE_P(Cpu, EachDot, ::testing::ValuesIn(IsasAndExtensions()), kDotName);
INSTANTIATE_TEST_SUITE_P(Cpu, FullEachDot, ::testing::ValuesIn(IsasAndExtensions()), kDotName);

TEST(QuantizedWeights, TakeAtMostATenthMoreThanTheirCodesAndScales) {
  CpuDevice device(DescribeHost());
  const Problem problem = MakeProblem(
      "matmul --shape 1x1000x576 --dtype bf16 --b-bits 4 --b-group 32 --b-zeros-shape 18x1000");
  const auto plan = MakePlan(problem, DefaultConfig(problem, device.info()), device);
  const int64_t codes = 1000 * 576 / 2, scales = 18 * 1000 * 2, zeros = 18 * 1000 / 2;
  EXPECT_LE(plan.value()->preparation().bytes, 1.1 * (codes + scales + zeros));
}

}  // namespace
}  // namespace hone::cpu
