#include "kernels/core/problem.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "kernels/core/problem_text.h"
#include "kernels/softmax/softmax.h"
#include "tests/kernels/harness.h"

namespace hone {
namespace {

using testing::MakeProblem;

std::string KeyText(absl::string_view words) { return MakeProblem(words).key().ToString(); }

TEST(Problem, KeysCollapseSizesAndLeaveOutValues) {
  EXPECT_EQ(KeyText("softmax --shape 4x16x100 --beta 3"), "softmax f32 64x100x1");
  EXPECT_EQ(KeyText("softmax --shape 2x3x5x7 --axis 1 --log --dtype qasymm8 --scale 0.5"),
            "softmax qasymm8 log strided 2x3x35");
  EXPECT_EQ(KeyText("matmul --a-shape 8x128x768 --b-shape 768x3072 --alpha 2"),
            "matmul f32 1x1024x3072x768");
  EXPECT_EQ(KeyText("matmul --a-shape 2x3x4x5 --b-shape 2x3x5x6"), "matmul f32 6x4x6x5");
  EXPECT_EQ(KeyText("matmul --a-shape 4x5 --b-shape 3x5x6"), "matmul f32 broadcast-a 3x4x6x5");
  EXPECT_EQ(KeyText("matmul --shape 4x6x5 --transpose-a --transpose-b --bias-shape 6 --tf32 "
                    "--activation leaky_relu:0.1 --constant-b"),
            "matmul f32 transpose-a transpose-b bias=column leaky_relu tf32 constant-b 1x4x6x5");
  EXPECT_EQ(KeyText("matmul --shape 4x6x5 --bias-shape 4x1 --beta 0"), "matmul f32 1x4x6x5");
  EXPECT_EQ(KeyText("matmul --shape 1x6x5 --transpose-a"), "matmul f32 1x1x6x5");
}

TEST(Problem, ABatchIsNotFoldedWhereTheBiasRepeats) {
  EXPECT_EQ(KeyText("matmul --a-shape 3x4x5 --b-shape 5x6 --bias-shape 4x6"),
            "matmul f32 broadcast-b bias=full 3x4x6x5");
  EXPECT_EQ(KeyText("matmul --a-shape 3x4x5 --b-shape 5x6 --bias-shape 3x4x1"),
            "matmul f32 bias=row 1x12x6x5");
}

TEST(Problem, OutputShapesFollowNumPy) {
  const std::pair<const char*, Shape> cases[] = {
      {"--a-shape 5 --b-shape 5", {}},
      {"--a-shape 5 --b-shape 2x5x3", {2, 3}},
      {"--a-shape 2x4x5 --b-shape 5", {2, 4}},
      {"--a-shape 2x1x9x17 --b-shape 3x17x5", {2, 3, 9, 5}},
      {"--a-shape 0x1x2x3 --b-shape 1x3x4", {0, 1, 2, 4}},
      {"--a-shape 2x3x5x7 --b-shape 7x4 --input-3d", {2, 15, 4}},
      {"--a-shape 2x3x7x5 --b-shape 7x4 --input-3d --transpose-a", {2, 15, 4}},
      {"--a-shape 2x3x5x7 --b-shape 7x4 --input-3d --output-depth 3", {2, 3, 5, 4}},
  };
  for (const auto& [options, shape] : cases) {
    EXPECT_EQ(MakeProblem(std::string("matmul ") + options).outputs()[0].shape, shape) << options;
  }
}

TEST(Problem, ErrorsNameTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"matmul --a-shape 3x4 --b-shape 5x4", "(4 and 5). Did you mean --transpose-b?"},
      {"matmul --a-shape 2x3x4 --b-shape 5x4x1", "batches 2 and 5"},
      {"matmul --shape 3x4x5 --bias-shape 5", "the bias is 5"},
      {"matmul --shape 3x4x5 --output-depth 2", "--output-depth is 2"},
      {"matmul --shape 3x4x5 --output-depth 0", "--output-depth is 0"},
      {"matmul --shape 3x4x5 --input-3d", "rank 3"},
      {"matmul --shape 3x4x5 --dtype qs8", "qs8"},
      {"matmul --shape 3x4x5 --dtype f16 --tf32", "--tf32"},
      {"matmul --shape 3x4x5 --alpha inf", "--alpha is inf"},
      {"matmul --shape 3x4x5 --activation rleu", "'rleu'"},
      {"matmul --shape 3x4x5 --activation linear:1", "linear:a,b"},
      {"matmul --shape 3x4x5 --log", "no option 'log'"},
      {"matmul --shape 3x4", "MxNxK"},
      {"matmul --shape 3x4x64 --b-bits 3", "4 or 8"},
      {"matmul --shape 3x4x64 --b-group 24", "multiple of 16"},
      {"matmul --shape 3x4x64 --b-group 0", "multiple of 16"},
      {"matmul --shape 3x4x64 --b-scales-shape 2x4", "Did you mean to give --b-group?"},
      {"matmul --shape 3x4x64 --b-group 32 --b-scales-shape 4", "must be 2x4"},
      {"matmul --shape 3x4x64 --b-group 32 --b-zeros-shape 4x2", "the b-zeros are 4x2"},
      {"matmul --a-shape 3x64 --b-shape 2x64x4 --b-bits 4", "must be a matrix"},
      {"matmul --shape 3x4x64 --b-bits 4 --b-dtype f32", "uint8 or int8"},
      {"matmul --shape 3x4x64 --b-bits 4 --transpose-a", "--transpose-a"},
      {"matmul --shape 3x4x64 --b-bits 4 --b-packing pairs", "give a-shape and b-shape"},
      {"matmul --a-shape 3x64 --b-shape 64x4 --b-bits 4 --b-packing pairs", "--transpose-b"},
      {"matmul --a-shape 3x64 --b-shape 64x4 --b-bits 4 --b-packing panels --b-dtype u8",
       "N/16 x 8 x 64"},
      {"matmul --shape 3x4x64 --scale 2", "--scale is for an integer A"},
      {"matmul --shape 3x4x64 --dtype qasymm8 --b-group 32", "needs one"},
      {"matmul --shape 3x4x64 --dtype qasymm8 --quantize-a", "for a float A"},
      {"matmul --shape 3x4x64 --dtype qasymm8 --out-zero-point 3", "needs --out-scale"},
      {"matmul --shape 3x4x64 --dtype qasymm8 --out-scale 1 --out-zero-point -3", "0 to 255"},
      {"matmul --shape 3x4x64 --dtype qasymm8 --out-scale 1 --residual-shape 3x4", "residual"},
      {"matmul --shape 1000000000x1000000000x0", "2^48"},
      {"matmul --a-shape 5 --b-shape 5x2 --transpose-a", "vector"},
      {"softmax --shape 3x4 --axis 2", "--axis is 2"},
      {"softmax --shape 3x4 --beta nan", "--beta is nan"},
      {"softmax --shape 3x4 --scale 2", "--scale is for"},
      {"softmax --shape 3x4 --dtype qasymm8 --scale 0", "above 0"},
      {"softmax --shape 3x4 --dtype qasymm8 --zero-point -1", "0 to 255"},
      {"softmax --shape 3x4 --dtype qs8 --frac-bits 7", "1 to 6"},
      {"softmax --shape 1x1x1x1x1x1x1", "rank 7"},
      {"softmax --shape 0x99999999999x99999999999", "2^48"},
      {"softmax --shape 3x-4", "'3x-4' is not a shape"},
      {"softmax --shape scalar", "scalar"},
      {"softmax --shape 3 --beta 1 --beta 2", "twice"},
      {"conv --shape 3", "'conv'"},
  };
  for (const auto& [words, cause] : cases) {
    const absl::Status status = ParseProblem(words).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << words;
    EXPECT_NE(status.message().find(cause), std::string::npos) << status;
  }
}

TEST(Problem, AnErrorBlamesItsOption) {
  EXPECT_EQ(AttributeAtFault(ParseProblem("softmax --shape 3 --beta x").status()), "beta");
  EXPECT_EQ(AttributeAtFault(ParseProblem("softmax --shape 3 --axis 4").status()), "axis");
  EXPECT_EQ(AttributeAtFault(ParseProblem("matmul --a-shape 3 --b-shape 4").status()),
            std::nullopt);
}

TEST(Problem, HowCodesAreStoredIsNoPartOfTheKey) {
  const auto key = [](absl::string_view words) {
    return MakeProblem(absl::StrCat("matmul --b-bits 4 --b-group 32 ", words)).key().ToString();
  };
  for (const char* words :
       {"--shape 3x32x64", "--shape 3x32x64 --transpose-b --b-dtype u8 --constant-b",
        "--a-shape 3x64 --b-shape 32x32 --transpose-b --b-packing pairs",
        "--a-shape 3x64 --b-shape 2x8x64 --b-dtype u8 --b-packing panels"}) {
    EXPECT_EQ(key(words), "matmul f32 b-bits=4 b-group=32 1x3x32x64");
  }
}

TEST(Problem, TextRestoresAnyProblem) {
  EXPECT_EQ(FormatProblem(
                MakeProblem("matmul --a-shape 2x5x3 --b-shape 2x5x4 --transpose-a --alpha 0.1")),
            "matmul --shape 3x4x5 --batch 2 --alpha 0.1 --transpose-a");
  std::mt19937_64 random(1);
  for (int i = 0; i < 500; ++i) {
    const Problem problem =
        i % 2   ? testing::RandomSoftmax(testing::kSoftmaxDTypes[i % 7], 1000, random)
        : i % 4 ? testing::RandomQuantized(testing::kSoftmaxDTypes[i % 5], 100, random)
                : testing::RandomMatmul(testing::kSoftmaxDTypes[i % 3], 100, random);
    const Problem again = MakeProblem(FormatProblem(problem));
    EXPECT_EQ(OptionsOf(again), OptionsOf(problem));
    EXPECT_EQ(again.key(), problem.key());
    EXPECT_EQ(again.outputs()[0].shape, problem.outputs()[0].shape);
  }
}

TEST(Problem, EveryOptionIsPartOfItsIdentity) {
  std::set<std::string> seen;
  const auto add = [&](const std::string& words) {
    EXPECT_TRUE(seen.insert(MakeProblem(words).identity()).second) << words;
    EXPECT_TRUE(seen.contains(MakeProblem(words).identity())) << words;
  };
  for (const char* option :
       {"", "--axis 0", "--beta 2", "--log", "--dtype f16", "--dtype qs8 --frac-bits 2",
        "--dtype qs8 --frac-bits 3", "--dtype qasymm8 --scale 1", "--dtype qasymm8 --scale 2"}) {
    add(std::string("softmax --shape 4x4 ") + option);
  }
  add("softmax --shape 1x4x4");
  for (const char* option :
       {"", "--alpha 2", "--transpose-a", "--transpose-b", "--bias-shape 4", "--bias-shape 4x1",
        "--bias-shape 4 --beta 2", "--activation relu", "--activation linear:1,2",
        "--activation linear:1,3", "--activation linear:2,3", "--tf32", "--constant-b",
        "--output-depth 2", "--batch 1"}) {
    add(std::string("matmul --shape 4x4x4 ") + option);
  }
}

TEST(Problem, BetaFactorsIntoAnExactPartAndAPositiveOne) {
  for (double beta : {1.0, 2.5, 0.7, 0.5, -0.3, -7.0, 1e-20}) {
    const Softmax softmax = SoftmaxOf(MakeProblem(absl::StrCat("softmax --shape 3 --beta ", beta)));
    EXPECT_FLOAT_EQ(softmax.pre * softmax.post, beta);
    EXPECT_EQ(std::abs(softmax.pre), std::ldexp(1.0f, std::ilogb(softmax.pre)));
    EXPECT_GE(softmax.post, 1);
  }
}

}  // namespace
}  // namespace hone
