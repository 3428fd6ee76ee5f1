// Values that random data does not reach.

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "kernels/backends/cpu/runtime/cpu_device.h"
#include "kernels/matmul/matmul.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

Bytes BytesOf(DType dtype, const std::vector<double>& values) {
  Bytes bytes(values.size() * SizeOf(dtype));
  for (size_t i = 0; i < values.size(); ++i) StoreElement(dtype, values[i], bytes.data(), i);
  return bytes;
}

class Numerics : public ::testing::TestWithParam<std::string> {
 protected:
  static DeviceInfo Info() {
    DeviceInfo info = DescribeHost();
    info.isas = {GetParam()};
    return info;
  }

  void CheckGuesses(const Problem& problem, const std::vector<Bytes>& inputs) {
    for (const Family* family : FamiliesFor(problem, device_.info())) {
      for (const Config& config : Guesses(*family, problem, device_.info())) {
        EXPECT_EQ(testing::CheckRun(device_, problem, config, inputs), absl::OkStatus());
      }
    }
  }

  // Of the default config.
  Bytes Result(const Problem& problem, const std::vector<Bytes>& inputs) {
    const auto a = device_.Upload(inputs[0]).value();
    const auto b = device_.Upload(inputs[1]).value();
    const auto out = device_.Allocate(problem.outputs()[0].bytes()).value();
    const auto plan = MakePlan(problem, DefaultConfig(problem, device_.info()), device_).value();
    EXPECT_TRUE(plan->Run({{a.get(), b.get()}, {out.get()}}).ok());
    return {out->host_data(), out->host_data() + out->size()};
  }

  CpuDevice device_{Info()};
};

TEST_P(Numerics, ActivationsHoldOverTheirWholeRange) {
  std::vector<double> x = {0, NAN, INFINITY, -INFINITY, 1e18, -1e18};
  for (double size = 1e-7; size < 300; size *= 1.05) x.insert(x.end(), {size, -size});
  for (const char* activation :
       {"identity", "abs", "square", "sqrt", "linear:2,-1", "relu", "bounded_relu:6",
        "lu_bounded_relu:1,-1", "leaky_relu:0.1", "soft_relu", "elu:300", "logistic",
        "tanh:200,0.5", "hard_swish", "gelu", "gelu_tanh", "swish:-2"}) {
    CheckGuesses(testing::MakeProblem(
                     absl::StrCat("matmul --shape 1x", x.size(), "x1 --activation ", activation)),
                 {BytesOf(DType::kF32, {1}), BytesOf(DType::kF32, x)});
  }
}

// The factors give ties, subnormal results and overflow.
TEST_P(Numerics, EveryHalfPrecisionValueIsReadAndRoundedExactly) {
  constexpr int kValues = 1 << 16;
  Bytes all(2 * kValues);
  for (int i = 0; i < kValues; ++i) std::memcpy(&all[2 * i], &i, 2);
  for (const DType dtype : {DType::kF16, DType::kBf16}) {
    for (const double factor : {1.0, 1.5, 0.5, 1.0078125}) {
      const Bytes got = Result(testing::MakeProblem(absl::StrCat("matmul --shape 1x", kValues,
                                                                 "x1 --dtype ", NameOf(dtype))),
                               {BytesOf(dtype, {factor}), all});
      for (int i = 0; i < kValues; ++i) {
        const Bytes rounded = BytesOf(dtype, {factor * LoadElement(dtype, all.data(), i)});
        const double want = LoadElement(dtype, rounded.data(), 0);
        const double value = LoadElement(dtype, got.data(), i);
        if (value == want || (std::isnan(value) && std::isnan(want))) continue;
        FAIL() << NameOf(dtype) << " bits " << i << " times " << factor << " gave " << value;
      }
    }
  }
}

TEST_P(Numerics, AWideRowLosesNoSmallTerms) {
  for (const int peak : {0, 299999}) {
    std::vector<double> x(300000);
    x[peak] = 16;
    CheckGuesses(testing::MakeProblem("softmax --shape 1x300000"), {BytesOf(DType::kF32, x)});
  }
  std::vector<double> x(100000);
  x[0] = x[1] = 18;
  CheckGuesses(testing::MakeProblem("softmax --shape 50000x2 --axis 0"), {BytesOf(DType::kF32, x)});
}

TEST_P(Numerics, SoftmaxTakesExtremeBetasAndLogits) {
  const std::vector<double> x = {3e38, -3e38, 0, 3e12, 3e12, -1, -3e38, -3e38, -3e38};
  for (const char* beta : {"1e-38", "-1e-6", "0.3", "1", "1e30"}) {
    for (const char* axis : {"0", "1"}) {
      const std::string words = absl::StrCat("softmax --shape 3x3 --beta ", beta, " --axis ", axis);
      CheckGuesses(testing::MakeProblem(words), {BytesOf(DType::kF32, x)});
      CheckGuesses(testing::MakeProblem(words + " --dtype qasymm8 --log"),
                   {BytesOf(DType::kQasymm8, {0, 255, 7, 7, 7, 7, 1, 2, 254})});
    }
  }
}

std::vector<std::string> IsasOfEveryFamily() {
  std::vector<std::string> isas = DescribeHost().isas;
  std::erase(isas, "avx3_bf16");
  return isas;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Numerics, ::testing::ValuesIn(IsasOfEveryFamily()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace hone::cpu
