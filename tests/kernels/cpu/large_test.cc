// Tensors of more than 2^31 elements.

#include <gtest/gtest.h>

#include "kernels/discovery.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

void CheckRepeated(absl::string_view small, absl::string_view large) {
  const absl::Status status = testing::CheckRepeated(
      *OpenDevice("cpu", {}).value(), testing::MakeProblem(small), testing::MakeProblem(large));
  if (absl::IsResourceExhausted(status)) GTEST_SKIP() << status;
  EXPECT_EQ(status, absl::OkStatus());
}

TEST(FullLarge, SoftmaxAlongTheLastAxis) {
  CheckRepeated("softmax --shape 101x100 --dtype qasymm8",
                "softmax --shape 22220000x100 --dtype qasymm8");
}

TEST(FullLarge, SoftmaxAlongAnInnerAxis) {
  CheckRepeated("softmax --shape 11x10x1000 --axis 1 --dtype qasymm8",
                "softmax --shape 220000x10x1000 --axis 1 --dtype qasymm8");
}

TEST(FullLarge, MatmulWithALargeInput) {
  CheckRepeated("matmul --shape 11x2x1000 --dtype bf16",
                "matmul --shape 2200000x2x1000 --dtype bf16");
}

TEST(FullLarge, MatmulWithALargeResult) {
  CheckRepeated("matmul --shape 11x1000x2 --dtype bf16",
                "matmul --shape 2200000x1000x2 --dtype bf16");
}

}  // namespace
}  // namespace hone::cpu
