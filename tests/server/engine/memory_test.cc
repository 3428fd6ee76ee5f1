#include <unistd.h>

#include "absl/strings/match.h"
#include "base/status.h"
#include "tests/server/engine/fixture.h"

namespace hone {
namespace {

using Resident = std::shared_ptr<const ResidentTensor>;

constexpr int64_t kPage = 4096;

class MemoryTest : public EngineTest {
 protected:
  Memory& memory() { return engine().memory(); }
  int64_t Used(const std::string& device = "cpu") { return memory().Usage(device).bytes; }

  Resident Upload(const Problem& problem, int input, const Bytes& bytes,
                  absl::string_view device = "cpu") {
    auto tensor = Must(memory().NewTensor(device, problem.dtype(), problem.inputs()[input].shape));
    EXPECT_EQ(tensor->buffer().Write(0, bytes), absl::OkStatus());
    return tensor;
  }

  static Bytes Download(const ResidentTensor& tensor) {
    Bytes bytes(tensor.buffer().size());
    EXPECT_EQ(tensor.buffer().Read(0, absl::MakeSpan(bytes)), absl::OkStatus());
    return bytes;
  }

  absl::StatusOr<ChainResult> Chain(std::vector<Step> steps, std::string device = "") {
    return engine().ExecuteChain({std::move(steps), std::move(device), TuneMode::kNever});
  }

  // Multiplies a fresh A by `b`, whose elements are `b_bytes`, and checks the product.
  absl::Status Multiply(absl::string_view text, const std::string& config, const Resident& b,
                        const Bytes& b_bytes) {
    const Problem problem = Parse(text);
    const std::vector<Bytes> inputs = {RandomInputs(problem, random_)[0], b_bytes};
    HONE_ASSIGN_OR_RETURN(const auto result, Chain({{problem, config, {HostBytes(inputs[0]), b}}}));
    return Compare(problem.dtype(), problem.op().reference(problem, inputs)[0],
                   Download(*result.kept[0]));
  }

  std::mt19937_64 random_{7};
};

class MemoryOnEachDevice : public MemoryTest, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, MemoryOnEachDevice, testing::Values("cpu", "opencl:0"));

TEST_P(MemoryOnEachDevice, AChainGivesWhatItsStepsGiveOneByOne) {
  const Problem scores = Parse("matmul --a-shape 3x9x16 --b-shape 3x11x16 --transpose-b");
  const Problem weights = Parse("softmax --shape 27x11 --beta 0.25");
  const Problem mixed = Parse("matmul --a-shape 3x9x11 --b-shape 3x11x16");
  const std::vector<Bytes> inputs = RandomInputs(scores, random_, 1);
  const Resident keys = Upload(scores, 1, inputs[1], GetParam());

  const ChainResult whole = Must(Chain({{scores, "", {HostBytes(inputs[0]), keys}},
                                        {weights, "", {StepResult{0}}},
                                        {mixed, "", {StepResult{1}, keys}}}));
  for (const Served& step : whole.steps) EXPECT_EQ(step.choice.device, GetParam());
  EXPECT_EQ(Used(GetParam()), 2 * kPage) << "only the keys and the result remain";

  const Resident first = Must(Chain({{scores, "", {HostBytes(inputs[0]), keys}}})).kept[0];
  const Resident second = Must(Chain({{weights, "", {first}}})).kept[0];
  const auto check = [](const Problem& problem, const std::vector<Bytes>& in, const Resident& out) {
    return Compare(DType::kF32, problem.op().reference(problem, in)[0], Download(*out));
  };
  EXPECT_EQ(check(scores, inputs, first), absl::OkStatus());
  EXPECT_EQ(check(weights, {Download(*first)}, second), absl::OkStatus());
  EXPECT_EQ(check(mixed, {Download(*second), inputs[1]}, whole.kept[0]), absl::OkStatus());
}

TEST_P(MemoryOnEachDevice, AResidentBIsPackedOnceForEachLayout) {
  const std::string device = GetParam();
  const std::string config = device == "cpu" ? "packed:pack=b" : "reshaped_rhs";
  const Problem problem = Parse("matmul --shape 40x64x48");
  const Bytes bytes = RandomInputs(problem, random_)[1];
  Resident b = Upload(problem, 1, bytes, device);
  const int64_t alone = Used(device);

  EXPECT_EQ(Multiply("matmul --shape 40x64x48", config, b, bytes), absl::OkStatus());
  EXPECT_EQ(Used(device), alone) << "a B that is not constant leaves no copy";

  EXPECT_EQ(Multiply("matmul --shape 40x64x48 --constant-b", config, b, bytes), absl::OkStatus());
  const int64_t with_copy = Used(device);
  EXPECT_GT(with_copy, alone);
  EXPECT_EQ(Multiply("matmul --shape 80x64x48 --constant-b", config, b, bytes), absl::OkStatus());
  if (device != "cpu") {
    EXPECT_EQ(Multiply("matmul --shape 9x64x48 --constant-b --activation relu", config + ":m0=3", b,
                       bytes),
              absl::OkStatus());
  }
  EXPECT_EQ(Used(device), with_copy) << "another A needs no other copy";
  if (device != "cpu") {
    for (const char* layout :
         {":n0=8", ":k0=8", ":h0=4", ":h0=4,interleave_b=1", ":transpose_b=1"}) {
      EXPECT_EQ(Multiply("matmul --shape 40x64x48 --constant-b", config + layout, b, bytes),
                absl::OkStatus())
          << layout;
    }
  }

  // The same bytes mean something else to these, so the first copy would be wrong.
  for (const char* other :
       {"matmul --shape 40x64x48 --constant-b --transpose-b",
        "matmul --shape 40x48x64 --constant-b", "matmul --shape 40x64x24 --batch 2 --constant-b"}) {
    EXPECT_EQ(Multiply(other, config, b, bytes), absl::OkStatus()) << other;
  }
  b.reset();
  EXPECT_EQ(Used(device), 0);

  const Bytes next = RandomInputs(problem, random_)[1];
  EXPECT_EQ(Multiply("matmul --shape 40x64x48 --constant-b", config,
                     Upload(problem, 1, next, device), next),
            absl::OkStatus())
      << "a tensor in the same buffer must not inherit the copy";
}

TEST_F(MemoryTest, PackedCopiesMakeWayAndAreNotNeeded) {
  options_.limits.resident_bytes = 9 * kPage;
  const char* text = "matmul --shape 16x64x64 --constant-b";
  const Problem problem = Parse(text);
  const Bytes bytes = RandomInputs(problem, random_)[1];
  const Resident b = Upload(problem, 1, bytes);
  ASSERT_EQ(Multiply(text, "packed:pack=b", b, bytes), absl::OkStatus());
  ASSERT_GT(Used(), 4 * kPage);
  EXPECT_FALSE(memory().NewTensor("cpu", DType::kF32, {6 * 1024}).ok());
  EXPECT_GT(Used(), 4 * kPage) << "what cannot fit anyway evicts nothing";

  const Resident other = Upload(problem, 1, bytes);
  EXPECT_EQ(Used(), 8 * kPage);
  EXPECT_EQ(Multiply(text, "packed:pack=b", b, bytes), absl::OkStatus());
  EXPECT_EQ(Used(), 8 * kPage);

  const absl::Status refused = memory().NewTensor("cpu", DType::kF32, {1025}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(refused));
  EXPECT_TRUE(absl::StrContains(refused.message(), "resident memory")) << refused;
}

TEST_F(MemoryTest, AChainHoldsOnlyTheResultsThatItStillNeeds) {
  options_.limits.resident_bytes = 2 * kPage;
  const Problem problem = Parse("softmax --shape 4x256");
  const Bytes x = RandomInputs(problem, random_)[0];
  std::vector<Step> steps = {{problem, "", {HostBytes(x)}}};
  for (int i = 0; i < 20; ++i) steps.push_back({problem, "", {StepResult{i}}});
  EXPECT_EQ(Chain(steps, "cpu").status(), absl::OkStatus());

  steps.push_back({problem, "", {StepResult{0}}});
  EXPECT_TRUE(absl::IsResourceExhausted(Chain(steps, "cpu").status()));
  EXPECT_EQ(Used(), 0);

  int polls = 0;
  steps.resize(5, steps[0]);
  const ChainRequest given_up = {steps, "cpu", TuneMode::kNever, [&] { return ++polls == 3; }};
  EXPECT_TRUE(absl::IsCancelled(engine().ExecuteChain(given_up).status()));
  EXPECT_EQ(Used(), 0);
}

TEST_F(MemoryTest, ABadChainNamesItsFaultAndRunsNothing) {
  int served = 0;
  options_.on_served = [&](const Served&) { ++served; };
  const Problem square = Parse("matmul --shape 4x4x4");
  const Bytes bytes = RandomInputs(square, random_)[0];
  const Resident here = Upload(square, 0, bytes), there = Upload(square, 0, bytes, "opencl:0");
  const Step good = {square, "", {here, here}};
  const std::pair<Step, const char*> cases[] = {
      {{square, "", {here, there}}, "B is resident on opencl:0, but an earlier operand is"},
      {{square, "", {here, StepResult{1}}}, "B is the result of step 1"},
      {{square, "", {here}}, "2 inputs, and 1 were given"},
      {{Parse("softmax --shape 4x5"), "", {StepResult{0}}}, "80 bytes, but 64"},
      {{Parse("softmax --shape 4x8 --dtype f16"), "", {here}}, "X holds f32"},
      {{square, "nonesuch", {here, here}}, "nonesuch"},
  };
  for (const auto& [bad, cause] : cases) {
    const absl::Status status = Chain({good, bad}).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_TRUE(absl::StartsWith(status.message(), "step 1: ")) << status;
    EXPECT_TRUE(absl::StrContains(status.message(), cause)) << status;
  }
  EXPECT_EQ(Chain({good}, "opencl:0").status().message(),
            "matmul: A is resident on cpu, but the call asks for opencl:0");
  EXPECT_TRUE(absl::IsNotFound(Chain({good}, "tpu").status()));
  EXPECT_EQ(served, 0);
}

TEST_F(MemoryTest, ANameEndsWithItsSessionAndWhatItNamedOutlivesIt) {
  options_.limits.sessions = 2;
  const Problem problem = Parse(kSoftmax);
  const Bytes x = RandomInputs(problem, random_)[0];
  auto mine = Must(memory().OpenSession());
  const auto theirs = Must(memory().OpenSession());
  EXPECT_TRUE(absl::IsResourceExhausted(memory().OpenSession().status()));

  const std::string id = mine->id();
  const std::string handle = Must(memory().Keep(id, Upload(problem, 0, x)));
  const std::string region = Must(memory().CreateRegion(id, 100));
  const std::string other = Must(memory().Keep(theirs->id(), Upload(problem, 0, x)));
  EXPECT_TRUE(absl::IsInvalidArgument(memory().FindTensor(region).status()));
  Resident held = Must(memory().FindTensor(handle));

  mine.reset();
  EXPECT_TRUE(absl::IsNotFound(memory().FindTensor(handle).status()));
  EXPECT_TRUE(absl::IsNotFound(memory().FindRegion(region).status()));
  EXPECT_TRUE(absl::IsNotFound(memory().Keep(id, held).status()));
  EXPECT_EQ(Download(*held), x);
  held.reset();
  EXPECT_EQ(memory().Release(other), absl::OkStatus());
  EXPECT_TRUE(absl::IsNotFound(memory().Release(other)));
  EXPECT_EQ(Used(), 0);
  EXPECT_TRUE(memory().OpenSession().ok());
}

TEST_F(MemoryTest, ARegionCannotBeResized) {
  const auto session = Must(memory().OpenSession());
  const auto region = Must(memory().FindRegion(Must(memory().CreateRegion(session->id(), 9000))));
  for (const int size : {0, 8999, 9001}) EXPECT_NE(ftruncate(region->descriptor(), size), 0);
  EXPECT_EQ(region->bytes().back(), std::byte{0});
  for (const int64_t size : {int64_t{0}, int64_t{-1}, INT64_MAX}) {
    EXPECT_FALSE(memory().CreateRegion(session->id(), size).ok()) << size;
  }
}

}  // namespace
}  // namespace hone
