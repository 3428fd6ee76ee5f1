#include "kernels/core/verify/verifier.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "base/status.h"
#include "kernels/core/problem_text.h"
#include "kernels/discovery.h"
#include "tests/kernels/harness.h"

namespace hone {
namespace {

using testing::MakeProblem;

Device& Cpu() {
  static const std::unique_ptr<Device> device = OpenDevice("cpu", {}).value();
  return *device;
}

// Does what it likes with the operands and a right plan.
using Flaw = std::function<void(const Problem&, const Operands&, Plan& right)>;

class FlawedPlan : public Plan {
 public:
  FlawedPlan(const Problem& problem, Flaw flaw)
      : problem_(problem),
        flaw_(std::move(flaw)),
        right_(MakePlan(problem, DefaultConfig(problem, Cpu().info()), Cpu()).value()) {}

  absl::StatusOr<double> RunAll(absl::Span<const Operands> calls) override {
    for (const Operands& call : calls) flaw_(problem_, call, *right_);
    return 1;
  }
  absl::StatusOr<std::unique_ptr<Buffer>> Prepare(const Operands& operands) override {
    return right_->Prepare(operands);
  }

 private:
  const Problem& problem_;
  Flaw flaw_;
  std::unique_ptr<Plan> right_;
};

void RunRight(const Problem&, const Operands& call, Plan& right) { right.Run(call).value(); }

// A right plan goes first, as in tuning, so that the verifier has an output to remember.
absl::Status Verdict(const Problem& problem, Flaw flaw, uint64_t seed = 1) {
  HONE_ASSIGN_OR_RETURN(const auto verifier, Verifier::Create(problem, Cpu(), seed));
  FlawedPlan right(problem, RunRight);
  EXPECT_EQ(verifier->Check(right).status(), absl::OkStatus()) << FormatProblem(problem);
  FlawedPlan flawed(problem, std::move(flaw));
  return verifier->Check(flawed).status();
}

::testing::AssertionResult Catches(absl::string_view words, Flaw flaw,
                                   absl::string_view reason = "") {
  const absl::Status status = Verdict(MakeProblem(words), std::move(flaw));
  if (absl::IsDataLoss(status) && absl::StrContains(status.message(), reason)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << words << " gave " << status;
}

// Runs the right plan on a copy of input `which` whose elements went through `change`.
Flaw WithInput(int which, std::function<double(int64_t, double)> change) {
  return [=](const Problem& problem, Operands call, Plan& right) {
    const auto copy = Cpu().Allocate(call.inputs[which]->size()).value();
    for (int64_t i = 0; i < copy->size() / SizeOf(problem.dtype()); ++i) {
      const double value = LoadElement(problem.dtype(), call.inputs[which]->host_data(), i);
      StoreElement(problem.dtype(), change(i, value), copy->host_data(), i);
    }
    call.inputs[which] = copy.get();
    right.Run(call).value();
  };
}

constexpr const char* kProblems[] = {
    "softmax --shape 3000x100",
    "softmax --shape 1x5000 --log",
    "softmax --shape 900x33 --dtype f16",
    "softmax --shape 40x30x20 --axis 1 --dtype bf16 --beta -3",
    "softmax --shape 700x50 --dtype qasymm8",
    "softmax --shape 700x50 --dtype qs16 --log",
    "matmul --shape 200x150x300",
    "matmul --shape 200x150x2000 --dtype bf16 --bias-shape 150",
    "matmul --shape 50x90x70 --batch 3 --transpose-a --transpose-b --dtype f16",
    "matmul --shape 200x150x300 --alpha 0.3 --bias-shape 200x150 --beta 2",
    "matmul --shape 200x150x300 --transpose-a --activation gelu --constant-b",
    "matmul --shape 200x150x300 --activation sqrt",
};

TEST(Verifier, AcceptsRightPlansOfEveryForm) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 300; ++i) {
    const Problem problem =
        i % 2 ? testing::RandomMatmul(testing::kSoftmaxDTypes[i % 3], 70, random)
              : testing::RandomSoftmax(testing::kSoftmaxDTypes[i % 7], 300, random);
    if (problem.empty()) continue;
    EXPECT_EQ(Verdict(problem, RunRight, i), absl::OkStatus()) << FormatProblem(problem);
  }
  for (const char* words :
       {"matmul --shape 30x40x0 --bias-shape 40 --activation relu", "matmul --shape 30x40x0",
        "matmul --shape 20x20x100000 --dtype bf16",
        "matmul --shape 40x40x900 --dtype f16 --alpha 30 --activation square",
        "matmul --shape 40x40x900 --alpha 0", "softmax --shape 9x9 --beta 0", "softmax --shape 1x1",
        "softmax --shape 9x99 --beta 1e30 --dtype f16"}) {
    EXPECT_EQ(Verdict(MakeProblem(words), RunRight), absl::OkStatus()) << words;
  }
}

TEST(Verifier, CatchesOneSkippedElementAnywhere) {
  for (const char* words : kProblems) {
    for (const double place : {0.0, 0.618, 1.0}) {
      EXPECT_TRUE(Catches(words, [&](const Problem& problem, const Operands& call, Plan& right) {
        const int size = SizeOf(problem.dtype());
        const auto index =
            static_cast<int64_t>(place * (ElementCount(problem.outputs()[0].shape) - 1));
        std::byte* const element = call.outputs[0]->host_data() + index * size;
        const Bytes before(element, element + size);
        right.Run(call).value();
        std::ranges::copy(before, element);
      })) << place;
    }
  }
}

TEST(Verifier, CatchesOneWrongElementLateInTheResult) {
  for (const char* words : kProblems) {
    EXPECT_TRUE(Catches(words, [](const Problem& problem, const Operands& call, Plan& right) {
      right.Run(call).value();
      const int64_t index = ElementCount(problem.outputs()[0].shape) * 9 / 10;
      const double value = LoadElement(problem.dtype(), call.outputs[0]->host_data(), index);
      const double wrong = std::isfinite(value) ? value - std::copysign(3, value - 1) : 3;
      StoreElement(problem.dtype(), wrong, call.outputs[0]->host_data(), index);
    }));
  }
}

TEST(Verifier, CatchesSwappedRows) {
  for (const char* words : {kProblems[0], kProblems[6], kProblems[9]}) {
    EXPECT_TRUE(Catches(words, [](const Problem& problem, const Operands& call, Plan& right) {
      right.Run(call).value();
      const int64_t row = problem.outputs()[0].shape.back() * SizeOf(problem.dtype());
      std::byte* const first = call.outputs[0]->host_data() + 100 * row;
      std::swap_ranges(first, first + row, first + 64 * row);
    }));
  }
}

TEST(Verifier, CatchesWritesOutsideTheOutput) {
  const auto writes_at = [](auto place) -> Flaw {
    return [place](const Problem&, const Operands& call, Plan& right) {
      right.Run(call).value();
      *place(call) ^= std::byte{1};
    };
  };
  for (const char* words : {"softmax --shape 7x33 --dtype qs8", "matmul --shape 9x11x13"}) {
    EXPECT_TRUE(Catches(
        words, writes_at([](auto& call) { return call.outputs[0]->host_data() - 1; }), "before"));
    EXPECT_TRUE(Catches(words, writes_at([](auto& call) {
                          return call.outputs[0]->host_data() + call.outputs[0]->size();
                        }),
                        "past the end"));
    EXPECT_TRUE(
        Catches(words, writes_at([](auto& call) { return call.inputs[0]->host_data(); }), "input"));
  }
}

TEST(Verifier, CatchesSoftmaxThatOnlySuitsGentleRows) {
  const auto clamped = [](double low, double high) {
    return WithInput(
        0, [=](int64_t, double x) { return std::isinf(x) ? x : std::clamp(x, low, high); });
  };
  for (const char* words : {"softmax --shape 1x500", "softmax --shape 64x500 --dtype f16"}) {
    EXPECT_TRUE(Catches(words, clamped(-1e4, 88)));
    EXPECT_TRUE(Catches(words, clamped(-88, 1e4)));
    EXPECT_TRUE(
        Catches(words, WithInput(0, [](int64_t, double x) { return std::isinf(x) ? NAN : x; })));
  }
}

TEST(Verifier, CatchesADroppedTermOfALongSum) {
  const Flaw drop_last = WithInput(0, [](int64_t i, double x) { return i % 4096 == 4095 ? 0 : x; });
  EXPECT_TRUE(Catches("matmul --shape 64x64x4096", drop_last, "small integers"));
  EXPECT_TRUE(Catches("matmul --shape 64x64x4096 --dtype bf16", drop_last, "small integers"));
}

TEST(Verifier, CatchesLostPrecisionUnlessTf32AllowsIt) {
  const Flaw ten_bits = WithInput(0, [](int64_t, double x) {
    std::byte half[2];
    StoreElement(DType::kF16, x, half, 0);
    return LoadElement(DType::kF16, half, 0);
  });
  EXPECT_TRUE(Catches("matmul --shape 200x150x64", ten_bits, "real values"));
  EXPECT_EQ(Verdict(MakeProblem("matmul --shape 200x150x64 --tf32"), ten_bits), absl::OkStatus());
}

TEST(Verifier, RunsAConstantInputPreparedAndNot) {
  for (const bool prepared : {false, true}) {
    EXPECT_TRUE(Catches("matmul --shape 300x300x300 --constant-b --dtype f16",
                        [&](const Problem&, const Operands& call, Plan& right) {
                          if ((call.prepared != nullptr) == prepared) right.Run(call).value();
                        }));
  }
}

}  // namespace
}  // namespace hone
