// Tensors of more than 2^31 elements. Each repeats a small pattern of prime length, so that an
// index which wraps reads or writes the wrong part of it.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "kernels/cpu/backend.h"
#include "kernels/reference.h"
#include "tests/kernels/harness.h"

namespace hone::cpu {
namespace {

// `large` is `small` with the first axis of its first input and of its result repeated.
void CheckRepeated(absl::string_view small_words, absl::string_view large_words) {
  const auto device = OpenDevice();
  const Problem small = testing::MakeProblem(small_words);
  const Problem large = testing::MakeProblem(large_words);
  if (large.bytes_moved() > device->info().memory_bytes / 2) GTEST_SKIP() << "too little memory";
  std::mt19937_64 random(1);
  const std::vector<Bytes> inputs = RandomInputs(small, random);
  const std::vector<Expected> expected = Reference(small, inputs);

  std::vector<std::unique_ptr<Buffer>> buffers;
  Operands operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Buffer& buffer = *buffers.emplace_back(device->Allocate(large.inputs()[i].bytes).value());
    for (int64_t at = 0; at < buffer.size(); at += std::ssize(inputs[i])) {
      ASSERT_TRUE(buffer.Write(at, inputs[i]).ok());
    }
    operands.inputs[i] = &buffer;
  }
  const auto output = device->Allocate(large.output_bytes()).value();
  operands.output = output.get();

  for (const Family* family : FamiliesFor(large, device->info())) {
    const Config config = Guesses(*family, large, device->info()).front();
    std::memset(output->host_data(), 0x7b, output->size());
    ASSERT_TRUE(MakePlan(large, config, *device).value()->Run(operands).ok());
    Bytes checked;
    for (int64_t at = 0; at < output->size(); at += small.output_bytes()) {
      const std::byte* part = output->host_data() + at;
      if (at > 0 && std::memcmp(part, checked.data(), checked.size()) == 0) continue;
      checked.assign(part, part + small.output_bytes());
      ASSERT_EQ(Compare(small.dtype(), expected, checked), absl::OkStatus())
          << config.ToString() << " at byte " << at;
    }
  }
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
