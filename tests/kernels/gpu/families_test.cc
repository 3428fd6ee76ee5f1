// Every family that the device offers, against the reference. A build takes about a second on PoCL,
// so configs are sampled; HONE_TEST_SAMPLES multiplies their number in the Full suites.

#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"
#include "tests/kernels/gpu/test_device.h"
#include "tests/kernels/harness.h"

namespace hone::gpu {
namespace {

using testing::MakeProblem;

std::vector<std::string> FamilyNames() {
  std::vector<std::string> names;
  for (const Operator& op : AllOperators()) {
    for (const Family* family : FamiliesOf(op)) {
      if (family->RunsOn(Backend::kOpenCl)) names.push_back(family->name());
    }
  }
  return names;
}

int Samples() {
  const char* text = std::getenv("HONE_TEST_SAMPLES");
  return text ? std::atoi(text) : 1;
}

class EachFamily : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (absl::Status status = family_.Supports(home_, info_); !status.ok()) GTEST_SKIP() << status;
  }

  Config SampleConfig(const Problem& problem) {
    return family_.SpaceFor(problem, info_).Sample(1, random_).front();
  }

  // Returns false if the family takes no problem of this dtype.
  bool CheckRandomProblem(DType dtype) {
    const bool is_quantized = !home_.variant().empty();
    if (!home_.form<Softmax>() && dtype > (is_quantized ? DType::kQasymm8Signed : DType::kBf16))
      return false;
    const auto make = is_quantized           ? testing::RandomQuantized
                      : home_.form<Matmul>() ? testing::RandomMatmul
                                             : testing::RandomAttention;
    for (int draw = 0; draw < 3000; ++draw) {
      const Problem problem =
          home_.form<Softmax>() ? testing::RandomSoftmax(dtype, 4 * SoftmaxOf(home_).width, random_)
                                : make(dtype, info_.is_gpu ? 400 : 100, random_);
      if (!family_.Supports(problem, info_).ok()) continue;
      EXPECT_EQ(testing::CheckConfig(device_, problem, SampleConfig(problem)), absl::OkStatus());
      return true;
    }
    return false;
  }

  Device& device_ = TestDevice();
  const DeviceInfo& info_ = device_.info();
  const Family& family_ = testing::FamilyNamed(GetParam());
  const Problem home_ = MakeProblem(HomeProblems().at(GetParam()));
  std::mt19937_64 random_{GetParam().size()};
};
using FullEachFamily = EachFamily;

TEST_P(EachFamily, DefaultIsRight) {
  EXPECT_EQ(testing::CheckConfig(device_, home_, Guesses(family_, home_, info_).front()),
            absl::OkStatus());
}

TEST_P(EachFamily, RandomProblemsAndConfigsAreRight) {
  EXPECT_TRUE(CheckRandomProblem(DType::kF16));
  EXPECT_TRUE(CheckRandomProblem(home_.form<Softmax>() ? DType::kQs16 : DType::kBf16));
}

TEST_P(FullEachFamily, EveryDTypeIsRight) {
  int checked = 0;
  for (DType dtype : testing::kSoftmaxDTypes) {
    for (int i = 0; i < (home_.form<Softmax>() ? 1 : 3) * Samples(); ++i)
      checked += CheckRandomProblem(dtype);
  }
  EXPECT_GE(checked, 6);
}

TEST_P(FullEachFamily, TileEdgesAreRight) {
  for (int i = 0; i < Samples(); ++i) {
    EXPECT_EQ(testing::CheckTileEdges(device_, home_, SampleConfig(home_)), absl::OkStatus());
  }
}

const auto kFamilyName = [](const auto& info) { return info.param; };
INSTANTIATE_TEST_SUITE_P(OpenCl, EachFamily, ::testing::ValuesIn(FamilyNames()), kFamilyName);
INSTANTIATE_TEST_SUITE_P(OpenCl, FullEachFamily, ::testing::ValuesIn(FamilyNames()), kFamilyName);

void CheckWords(absl::string_view words, absl::string_view config) {
  const Problem problem = MakeProblem(words);
  EXPECT_EQ(testing::CheckConfig(TestDevice(), problem,
                                 ResolveConfig(config, problem, TestDevice().info()).value()),
            absl::OkStatus());
}

TEST(OpenClSoftmax, OneItemSumsAWideRowExactlyEnough) {
  CheckWords("softmax --shape 11x131072", "serial:vector=1");
}

TEST(OpenClSoftmax, TheTableMatchesAnyBeta) {
  for (const char* beta : {"1", "-0.3", "0", "1e30"}) {
    CheckWords(absl::StrCat("softmax --shape 11x77 --dtype qasymm8 --beta ", beta),
               "serial:table=1");
  }
}

TEST(OpenClSoftmax, KeptBlocksAndReadOnesMakeOneRow) {
  CheckWords("softmax --shape 11x1301 --dtype bf16", "parallel:grid=16,vector=8,unroll=2,keep=3");
}

TEST(OpenClMatmul, SplitsAreAddedBeforeTheEpilogue) {
  CheckWords("matmul --shape 19x36x200 --batch 2 --bias-shape 2x1x36 --activation relu",
             "tiled:split=3,sum=kernel");
}

TEST(OpenClMatmul, IntegersAreRequantized) {
  CheckWords(
      "matmul --shape 9x21x77 --dtype qasymm8 --zero-point 7 --b-zeros-shape 21 --bias-shape 21 "
      "--out-scale 40 --out-zero-point 99",
      "qtiled:slices=2");
}

TEST(FullOpenClMatmul, IntegerSumsPass32Bits) {
  const Problem problem = MakeProblem("matmul --shape 2x5x70001 --dtype qasymm8 --scale 1");
  for (const Family* family : FamiliesFor(problem, TestDevice().info())) {
    EXPECT_EQ(testing::CheckRun(TestDevice(), problem,
                                Guesses(*family, problem, TestDevice().info()).front(),
                                testing::ExtremeIntegers(problem)),
              absl::OkStatus());
  }
}

// On NVIDIA's GPUs, a result of 16 bits has formulas of its own, and some have a case for zero.
TEST(FullOpenClMatmul, EveryActivationIsRight) {
  for (int kind = 0; kind < Activation::kKinds; ++kind) {
    const Activation activation{static_cast<Activation::Kind>(kind), 1.5, -0.5};
    for (const char* dtype : {"f32", "f16"}) {
      for (const char* scale : {"0.001 --beta 0.001", "0.05", "8"}) {
        CheckWords(absl::StrCat("matmul --shape 39x52x7 --bias-shape 52 --dtype ", dtype,
                                " --alpha ", scale, " --activation ", activation.ToString()),
                   "native:m0=1,n0=4,k0=2");
      }
    }
  }
}

class FullPast2To31 : public ::testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(FullPast2To31, IndexingIsRight) {
  const absl::Status status = testing::CheckRepeated(TestDevice(), MakeProblem(GetParam().first),
                                                     MakeProblem(GetParam().second));
  if (absl::IsResourceExhausted(status)) GTEST_SKIP() << status;
  EXPECT_EQ(status, absl::OkStatus());
}

INSTANTIATE_TEST_SUITE_P(
    OpenCl, FullPast2To31,
    ::testing::Values(std::pair{"softmax --shape 11x10007 --dtype qasymm8",
                                "softmax --shape 220000x10007 --dtype qasymm8"},
                      std::pair{"softmax --shape 11x10x1000 --axis 1 --dtype qasymm8",
                                "softmax --shape 220000x10x1000 --axis 1 --dtype qasymm8"},
                      std::pair{"matmul --shape 11x2x1000 --dtype bf16",
                                "matmul --shape 2200000x2x1000 --dtype bf16"},
                      std::pair{"matmul --shape 11x1000x2 --dtype bf16",
                                "matmul --shape 2200000x1000x2 --dtype bf16"}));

}  // namespace
}  // namespace hone::gpu
