// The reference and the conversions, against values worked out without them.

#include "kernels/matmul/reference.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kernels/matmul/matmul.h"
#include "tests/kernels/harness.h"

namespace hone {
namespace {

std::vector<double> Results(absl::string_view words, const std::vector<std::vector<double>>& data) {
  const Problem problem = testing::MakeProblem(words);
  std::vector<Bytes> inputs;
  for (const std::vector<double>& values : data) {
    Bytes& bytes = inputs.emplace_back(values.size() * SizeOf(problem.dtype()));
    for (size_t i = 0; i < values.size(); ++i)
      StoreElement(problem.dtype(), values[i], bytes.data(), i);
  }
  std::vector<double> results;
  for (const auto all = problem.op().reference(problem, inputs); const Expected& element : all[0]) {
    results.push_back(std::round(element.value * 1e6) / 1e6);
    if (problem.form<Matmul>()) {
      EXPECT_EQ(ReferenceMatmulElement(problem, inputs, results.size() - 1).value, element.value);
    }
  }
  return results;
}

using Values = std::vector<double>;

TEST(Reference, Softmax) {
  EXPECT_EQ(Results("softmax --shape 3", {{1, 2, 3}}), (Values{0.090031, 0.244728, 0.665241}));
  EXPECT_EQ(Results("softmax --shape 2x2 --axis 0 --log --beta -2", {{0, 5, 1, 5}}),
            (Values{-0.126928, -0.693147, -2.126928, -0.693147}));
  EXPECT_EQ(Results("softmax --shape 2", {{-INFINITY, 7}}), (Values{0, 1}));
  for (const Values& undefined : {Values{-INFINITY, -INFINITY}, {INFINITY, 0}, {0, NAN}}) {
    for (double y : Results("softmax --shape 2", {undefined})) EXPECT_TRUE(std::isnan(y));
  }
}

TEST(Reference, QuantizedSoftmax) {
  EXPECT_EQ(Results("softmax --shape 3 --dtype qasymm8 --scale 1", {{1, 2, 3}}),
            (Values{23, 63, 170}));
  EXPECT_EQ(Results("softmax --shape 2 --dtype qasymm8_signed --scale 1", {{-128, 127}}),
            (Values{-128, 127}));
  EXPECT_EQ(Results("softmax --shape 2 --dtype qasymm8 --scale 1 --log", {{4, 4}}),
            (Values{244, 244}));
  EXPECT_EQ(Results("softmax --shape 2 --dtype qs8 --frac-bits 4", {{0, 16}}), (Values{4, 12}));
}

TEST(Reference, Matmul) {
  EXPECT_EQ(Results("matmul --shape 2x2x2 --transpose-a", {{1, 2, 3, 4}, {5, 6, 7, 8}}),
            (Values{26, 30, 38, 44}));
  EXPECT_EQ(Results("matmul --shape 2x2x2 --transpose-b --alpha -1 --beta 2 --bias-shape 2x1 "
                    "--activation relu",
                    {{1, 2, 3, 4}, {5, 6, 7, 8}, {10, 30}}),
            (Values{3, 0, 21, 7}));
  EXPECT_EQ(Results("matmul --a-shape 2x1x1x1 --b-shape 3x1x1 --bias-shape 3x1x1",
                    {{1, 10}, {1, 2, 3}, {0, 0, 100}}),
            (Values{1, 2, 103, 10, 20, 130}));
  EXPECT_EQ(Results("matmul --a-shape 2x2x2 --b-shape 2 --input-3d --transpose-a --bias-shape 4",
                    {{1, 2, 3, 4, 5, 6, 7, 8}, {1, 10}, {0, 100, 200, 300}}),
            (Values{31, 142, 275, 386}));
}

TEST(Reference, Activations) {
  const std::pair<const char*, Values> cases[] = {
      {"identity", {-2, 4}},
      {"abs", {2, 4}},
      {"square", {4, 16}},
      {"linear:2,-1", {-5, 7}},
      {"relu", {0, 4}},
      {"bounded_relu:3", {0, 3}},
      {"lu_bounded_relu:1,-1", {-1, 1}},
      {"leaky_relu:0.25", {-0.5, 4}},
      {"soft_relu", {0.126928, 4.01815}},
      {"elu:2", {-1.729329, 4}},
      {"logistic", {0.119203, 0.982014}},
      {"tanh:2,0.5", {-1.523188, 1.928055}},
      {"hard_swish", {-0.333333, 4}},
      {"gelu", {-0.0455, 3.999873}},
      {"gelu_tanh", {-0.045402, 3.99993}},
      {"swish", {-0.238406, 3.928055}},
  };
  for (const auto& [name, values] : cases) {
    EXPECT_EQ(Results(std::string("matmul --shape 2x1x1 --activation ") + name, {{-2, 4}, {1}}),
              values)
        << name;
    EXPECT_TRUE(std::isnan(Activation::Parse(name).value()(NAN))) << name;
  }
  EXPECT_EQ(Results("matmul --shape 1x1x1 --activation sqrt", {{4}, {4}}), Values{4});
}

TEST(Reference, AcceptsOnlyWhatIsAllowed) {
  const Expected one{1, 0.01};
  EXPECT_TRUE(one.Accepts(1.005));
  for (double wrong : Values{1.02, NAN, INFINITY}) EXPECT_FALSE(one.Accepts(wrong));
  EXPECT_FALSE((Expected{NAN, 1}).Accepts(0));
  EXPECT_FALSE((Expected{INFINITY, 0}).Accepts(-INFINITY));
}

double Rounded(DType dtype, double value) {
  alignas(float) std::byte stored[sizeof(float)];
  StoreElement(dtype, value, &stored, 0);
  return LoadElement(dtype, &stored, 0);
}

TEST(DType, RoundsToNearestEven) {
  EXPECT_EQ(Rounded(DType::kF16, 2049), 2048);
  EXPECT_EQ(Rounded(DType::kF16, 2051), 2052);
  EXPECT_EQ(Rounded(DType::kF16, 65519), 65504);
  EXPECT_EQ(Rounded(DType::kF16, -65520), -INFINITY);
  EXPECT_EQ(Rounded(DType::kF16, 0x1.8p-24), 0x1p-23);
  EXPECT_EQ(Rounded(DType::kBf16, 257), 256);
  EXPECT_EQ(Rounded(DType::kBf16, 259), 260);
  EXPECT_EQ(Rounded(DType::kQasymm8, 2.5), 2);
  EXPECT_EQ(Rounded(DType::kQs16, -1e9), -32768);
}

TEST(DType, EverySixteenBitValueSurvivesARoundTrip) {
  for (DType dtype : {DType::kF16, DType::kBf16}) {
    for (int pattern = 0; pattern < 1 << 16; ++pattern) {
      uint16_t bits = pattern;
      const double value = LoadElement(dtype, &bits, 0);
      StoreElement(dtype, value, &bits, 0);
      ASSERT_TRUE(std::isnan(value) ? std::isnan(LoadElement(dtype, &bits, 0)) : bits == pattern);
    }
  }
}

}  // namespace
}  // namespace hone
