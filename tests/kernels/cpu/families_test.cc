// Every family, dtype and instruction set against the reference.

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "kernels/backends/cpu/amx.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/core/problem_text.h"
#include "kernels/matmul/matmul.h"
#include "kernels/softmax/softmax.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

using testing::MakeProblem;

// More threads than most test machines have, so that every way to split is offered.
DeviceInfo InfoWith(std::vector<std::string> isas, int threads = 4) {
  DeviceInfo info = DescribeHost();
  info.compute_units = threads;
  info.isas = std::move(isas);
  return info;
}

class EachIsa : public ::testing::TestWithParam<std::string> {
 protected:
  // avx3_bf16 serves only bf16 matmul; other problems fall to avx3.
  static std::vector<std::string> Isas() {
    if (GetParam() == "avx3_bf16") return {"avx3_bf16", "avx3"};
    return {GetParam()};
  }

  // Up to `count` configs of each family that can run the problem.
  std::vector<Config> Sample(const Problem& problem, int count) {
    std::vector<Config> configs;
    for (const Family* family : FamiliesFor(problem, device_.info())) {
      if (family->name() == "amx") continue;
      Space space = family->SpaceFor(problem, device_.info());
      space.Require("it is under test",
                    [](const Config& c) { return c.word("isa") == GetParam(); });
      if (space.axes().front().values.front().word != GetParam()) continue;
      for (const Config& config : space.Sample(count, random_)) configs.push_back(config);
    }
    return configs;
  }

  void CheckEdges(const std::string& words, int count) {
    const Problem problem = MakeProblem(words);
    for (const Config& config : Sample(problem, count)) {
      EXPECT_EQ(testing::CheckTileEdges(device_, problem, config), absl::OkStatus());
    }
  }

  void Check(const Problem& problem, int count) {
    for (const Config& config : Sample(problem, count)) {
      EXPECT_EQ(testing::CheckConfig(device_, problem, config), absl::OkStatus());
    }
  }

  void CheckRandomProblems(int rounds) {
    for (int round = 0; round < rounds; ++round) {
      for (const DType dtype : testing::kSoftmaxDTypes) {
        Check(testing::RandomSoftmax(dtype, round % 2 == 0 ? 150 : 3000, random_), 2);
        if (IsFloat(dtype)) Check(testing::RandomMatmul(dtype, 70, random_), 2);
      }
    }
  }

  CpuDevice device_{InfoWith(Isas())};
  std::mt19937_64 random_{1};
};

TEST_P(EachIsa, SoftmaxAtTileEdges) {
  for (const DType dtype : testing::kSoftmaxDTypes) {
    for (const char* shape : {"11x21", "3x1100", "2x19x37 --axis 1"}) {
      for (const char* form : {"", " --log"}) {
        CheckEdges(absl::StrCat("softmax --dtype ", NameOf(dtype), " --shape ", shape, form), 1);
      }
    }
  }
}

TEST_P(EachIsa, SoftmaxOfEveryShortWidth) {
  for (int width = 1; width <= 34; ++width) {
    const DType dtype = testing::kSoftmaxDTypes[width % std::size(testing::kSoftmaxDTypes)];
    Check(MakeProblem(absl::StrCat("softmax --shape 70x", width)), 1);
    Check(MakeProblem(absl::StrCat("softmax --shape 37x", width, " --dtype ", NameOf(dtype))), 1);
  }
}

TEST_P(EachIsa, SoftmaxOverEveryShortInnerAxis) {
  for (int inner = 2; inner <= 18; ++inner) {
    const DType dtype = testing::kSoftmaxDTypes[inner % std::size(testing::kSoftmaxDTypes)];
    Check(MakeProblem(absl::StrCat("softmax --axis 1 --shape 35x", 19 - inner, "x", inner)), 1);
    Check(MakeProblem(absl::StrCat("softmax --axis 1 --shape 3x", 200 + inner, "x", inner,
                                   inner % 3 == 0 ? " --log" : "", " --dtype ", NameOf(dtype))),
          2);
  }
}

TEST_P(EachIsa, SoftmaxOfLongRows) {
  Check(MakeProblem("softmax --shape 7x9001"), 8);
  Check(MakeProblem("softmax --shape 1x7x9001 --log"), 2);
  Check(MakeProblem("softmax --shape 2x9001 --dtype qasymm8 --beta -1"), 6);
  Check(MakeProblem("softmax --shape 9001x7 --axis 0"), 1);
  Check(MakeProblem("softmax --shape 2x101x48 --axis 1"), 8);
}

TEST_P(EachIsa, MatmulAtTileEdges) {
  for (const char* dtype : {"f32", "f16", "bf16"}) {
    for (const char* form :
         {"", " --transpose-a --bias-shape 1x1", " --transpose-b --constant-b"}) {
      CheckEdges(absl::StrCat("matmul --shape 7x40x70 --dtype ", dtype, form), 1);
    }
  }
}

TEST_P(EachIsa, MatmulOfSeveralBlocks) {
  Check(MakeProblem("matmul --shape 27x144x140"), 6);
  Check(MakeProblem("matmul --shape 27x141x133 --bias-shape 27x141 --constant-b"), 4);
  Check(MakeProblem("matmul --shape 110x67x133 --dtype bf16 --transpose-a"), 3);
  Check(MakeProblem("matmul --shape 13x70x135 --dtype bf16 --batch 2 --constant-b"), 4);
  Check(MakeProblem("matmul --shape 19x270x31 --dtype f16 --bias-shape 270"), 4);
  Check(MakeProblem("matmul --shape 1x70x4101 --dtype f16"), 2);
  Check(MakeProblem("matmul --shape 7x29x2051 --transpose-b"), 4);
  Check(MakeProblem("matmul --shape 301x1x77 --bias-shape 301x1"), 3);
  Check(MakeProblem("matmul --shape 301x3x77 --bias-shape 301x3 --transpose-a"), 3);
}

TEST_P(EachIsa, MatmulOfEveryNarrowWidth) {
  for (int n = 1; n <= 18; ++n) {
    Check(MakeProblem(absl::StrCat("matmul --shape ", 50 - n, "x", n, "x", 30 + n)), 3);
  }
}

TEST_P(EachIsa, MatmulOfDeepBlocks) {
  Check(MakeProblem("matmul --shape 13x131x2100"), 4);
  Check(MakeProblem("matmul --shape 13x131x1102 --dtype bf16"), 6);
}

TEST_P(EachIsa, MatmulThatPacksLate) {
  if (GetParam() == "avx3_bf16") GTEST_SKIP() << "it is for f32";
  for (const char* shape : {"1x200x70", "5x64x1", "7x67x300", "50x131x97 --batch 3", "110x97x33",
                            "20x100x130 --bias-shape 100 --activation relu"}) {
    const Problem problem = MakeProblem(absl::StrCat("matmul --shape ", shape));
    Space space =
        FamilyFor("packed", problem, device_.info()).value()->SpaceFor(problem, device_.info());
    space.Require("it is under test", [](const Config& c) { return c.word("pack") == "late"; });
    const std::vector<Config> configs = space.Sample(8, random_);
    EXPECT_FALSE(configs.empty());
    for (const Config& config : configs) {
      EXPECT_EQ(testing::CheckConfig(device_, problem, config), absl::OkStatus());
    }
  }
}

TEST_P(EachIsa, Attention) {
  CheckEdges("attention --shape 1x2x9x40x24 --kv-heads 1 --causal --key-lengths-shape 1", 1);
  Check(
      MakeProblem("attention --shape 1x2x1x700x16 --kv-heads 1 --mask-shape 700 --mask-dtype bool"),
      6);
  for (int i = 0; i < 24; ++i)
    Check(testing::RandomAttention(testing::kSoftmaxDTypes[i % 3], 60, random_), 2);
}

TEST_P(EachIsa, RandomProblems) { CheckRandomProblems(10); }

class FullEachIsa : public EachIsa {};

TEST_P(FullEachIsa, RandomProblems) {
  random_.seed(2);
  CheckRandomProblems(200);
}

const auto kIsaName = [](const auto& test) { return test.param; };
INSTANTIATE_TEST_SUITE_P(Cpu, EachIsa, ::testing::ValuesIn(DescribeHost().isas), kIsaName);
INSTANTIATE_TEST_SUITE_P(Cpu, FullEachIsa, ::testing::ValuesIn(DescribeHost().isas), kIsaName);

TEST(Families, AmxIsRight) {
  CpuDevice device(InfoWith(DescribeHost().isas));
  if (!HasAmx(device.info())) GTEST_SKIP() << "this processor has no AMX";
  const Family& family = testing::FamilyNamed("amx");
  std::mt19937_64 random(1);
  std::vector<Problem> problems;
  for (const char* shape :
       {"48x70x320", "80x130x576 --batch 2 --constant-b", "150x97x531 --transpose-b",
        "70x70x600 --transpose-b --constant-b", "99x40x300 --transpose-a"}) {
    problems.push_back(MakeProblem(absl::StrCat("matmul --dtype bf16 --shape ", shape)));
    const Config config = family.SpaceFor(problems.back(), device.info()).Sample(1, random).front();
    EXPECT_EQ(testing::CheckTileEdges(device, problems.back(), config), absl::OkStatus());
  }
  for (int i = 0; i < 40; ++i) problems.push_back(testing::RandomMatmul(DType::kBf16, 100, random));
  for (const Problem& problem : problems) {
    if (!family.Supports(problem, device.info()).ok()) continue;
    for (const Config& config : family.SpaceFor(problem, device.info()).Sample(4, random))
      EXPECT_EQ(testing::CheckConfig(device, problem, config), absl::OkStatus());
  }
}

TEST(Families, EverySuggestionIsRight) {
  for (const int threads : {1, 3, 16}) {
    CpuDevice device(InfoWith(DescribeHost().isas, threads));
    for (const char* words :
         {"softmax --shape 3x9000", "softmax --shape 300x10", "softmax --shape 5x9x70 --axis 1",
          "softmax --shape 4x0", "matmul --shape 2x90x70", "matmul --shape 40x30x20 --dtype bf16",
          "matmul --shape 3x4x0", "matmul --shape 0x4x3", "matmul --shape 2x4x3 --batch 0"}) {
      const Problem problem = MakeProblem(words);
      for (const Family* family : FamiliesFor(problem, device.info())) {
        for (const Config& config : Guesses(*family, problem, device.info())) {
          EXPECT_EQ(testing::CheckConfig(device, problem, config), absl::OkStatus());
        }
      }
    }
  }
}

// The caches are tiny, so that small problems reach the rules for large ones.
TEST(Families, EachVendorsMatmulSuggestionsAreRight) {
  for (const char* vendor : {"GenuineIntel", "AuthenticAMD"}) {
    DeviceInfo info = InfoWith(DescribeHost().isas, 2);
    info.vendor = vendor;
    info.l1_bytes = 2 << 10;
    info.l2_bytes = 32 << 10;
    CpuDevice device(info);
    for (const char* shape :
         {"8x301x520", "20x270x650", "9x70x530", "6x100x30", "200x259x9", "100x17x50"}) {
      const Problem problem = MakeProblem(absl::StrCat("matmul --shape ", shape));
      for (const Family* family : FamiliesFor(problem, info)) {
        for (const Config& config : Guesses(*family, problem, info)) {
          EXPECT_EQ(testing::CheckConfig(device, problem, config), absl::OkStatus());
        }
      }
    }
  }
}

// Each value of each parameter, tried on a sample of configs, gives a plan unlike that of the
// value before it. So does each family.
TEST(Families, EveryParameterChangesTheCodeOrTheLaunch) {
  CpuDevice device(InfoWith(DescribeHost().isas));
  std::mt19937_64 random(1);
  std::map<std::string, bool> changes;
  for (const char* words :
       {"softmax --shape 64x100", "softmax --shape 4x20000 --dtype qasymm8",
        "softmax --shape 4x20000", "softmax --shape 2x100x2000 --axis 1",
        "softmax --shape 4x9000x3 --axis 1", "matmul --shape 8x8192x4096",
        "matmul --shape 200x300x3000 --batch 2", "attention --shape 1x2x1024x1024x64",
        "attention --shape 1x4x1x9000x128 --kv-heads 1"}) {
    const Problem problem = MakeProblem(words);
    const auto fingerprint = [&](const Config& config) {
      const auto plan =
          FindFamily(problem.op(), config.family())->MakePlan(problem, config, device);
      return static_cast<const CpuPlan&>(*plan.value()).Fingerprint();
    };
    std::map<std::string, std::string> family_of;
    for (const Family* family : FamiliesFor(problem, device.info())) {
      const Space space = family->SpaceFor(problem, device.info());
      for (const Config& config : space.Sample(60, random)) {
        EXPECT_EQ(family_of.emplace(fingerprint(config), config.family()).first->second,
                  config.family());
        for (const Space::Axis& axis : space.axes()) {
          for (size_t i = 1; i < axis.values.size(); ++i) {
            const Config one = Config(config).Set(axis.name, axis.values[i - 1]);
            const Config other = Config(config).Set(axis.name, axis.values[i]);
            bool& changed = changes[absl::StrCat(config.family(), ":", axis.name, "=",
                                                 axis.values[i].ToString())];
            changed = changed || (space.Allows(one) && space.Allows(other) &&
                                  fingerprint(one) != fingerprint(other));
          }
        }
      }
    }
  }
  EXPECT_GT(changes.size(), 60);
  for (const auto& [setting, changed] : changes) EXPECT_TRUE(changed) << setting;
}

}  // namespace
}  // namespace hone::cpu
