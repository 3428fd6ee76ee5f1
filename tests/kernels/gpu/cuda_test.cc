// Every GPU family compiles for CUDA, which takes no GPU. HONE_NVRTC names the compiler.

#include <gtest/gtest.h>

#include "kernels/backends/cuda/compiler.h"
#include "kernels/backends/gpu/recipe_family.h"
#include "kernels/backends/gpu/runtime/compare.cl.inc"
#include "kernels/backends/gpu/runtime/gate.cl.inc"
#include "kernels/backends/gpu/runtime/peak_wgmma.cl.inc"
#include "kernels/backends/gpu/runtime/peaks.cl.inc"
#include "kernels/backends/gpu/runtime/probes.cl.inc"
#include "kernels/core/problem_text.h"
#include "kernels/matmul/activation.h"
#include "tests/kernels/gpu/test_device.h"
#include "tests/kernels/harness.h"

namespace hone::gpu {
namespace {

class Nvrtc : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(compiler_.status(), absl::OkStatus()); }

  void Compile(const Family& family, const Problem& problem, const Config& config) const {
    const std::string source = family.Program(problem, config, Hopper());
    EXPECT_EQ(compiler_->Compile(source, 90).status(), absl::OkStatus())
        << FormatProblem(problem) << " " << config.ToString();
  }

  const absl::StatusOr<cuda::Compiler> compiler_ = cuda::Compiler::Load(13);
  std::mt19937_64 random_{1};
};
using FullNvrtc = Nvrtc;

TEST_F(Nvrtc, CompilesEveryFamily) {
  for (const auto& [name, words] : HomeProblems()) {
    const Family& family = testing::FamilyNamed(name);
    const Problem problem = testing::MakeProblem(words);
    Compile(family, problem, family.SpaceFor(problem, Hopper()).Sample(1, random_).front());
  }
}

TEST_F(Nvrtc, CompilesTheDevicesOwnKernels) {
  for (const char* source :
       {kCompareSource, kGateSource, kPeaksSource, kPeakWgmmaSource, kProbesSource}) {
    const Recipe recipe = Recipe().Define("HAS_MMA", 1).Define("PROBE_NOTHING", 1).Append(source);
    EXPECT_EQ(compiler_->Compile(recipe.Source(), 90).status(), absl::OkStatus());
  }
}

TEST_F(Nvrtc, GivesTheLogOfABadProgram) {
  EXPECT_NE(compiler_->Compile("int x = unknown_name;", 80).status().message().find("unknown_name"),
            std::string::npos);
}

TEST_F(FullNvrtc, CompilesEveryFormOfProblem) {
  std::vector<Problem> problems;
  for (DType dtype : testing::kSoftmaxDTypes) {
    for (int i = 0; i < 3; ++i) problems.push_back(testing::RandomSoftmax(dtype, 90000, random_));
  }
  for (int i = 0; i < 20; ++i)
    problems.push_back(testing::RandomQuantized(testing::kSoftmaxDTypes[i % 5], 400, random_));
  for (int kind = 0; kind < Activation::kKinds; ++kind) {
    problems.push_back(testing::RandomMatmul(testing::kSoftmaxDTypes[kind % 3], 400, random_));
    problems.push_back(
        testing::MakeProblem("matmul --shape 1x8x8 --activation " +
                             Activation{static_cast<Activation::Kind>(kind)}.ToString()));
  }
  problems.push_back(testing::MakeProblem("softmax --shape 220000x10007 --dtype qasymm8"));
  problems.push_back(testing::MakeProblem("softmax --shape 220000x10x1000 --axis 1"));
  problems.push_back(testing::MakeProblem("matmul --shape 2200000x8x1000 --dtype bf16"));
  for (const Problem& problem : problems) {
    if (problem.empty()) continue;
    for (const Family* family : FamiliesFor(problem, Hopper())) {
      if (problem.bytes_moved() < 1 << 30 && random_() % 3 != 0) continue;
      Compile(*family, problem, family->SpaceFor(problem, Hopper()).Sample(1, random_).front());
    }
  }
}

}  // namespace
}  // namespace hone::gpu
