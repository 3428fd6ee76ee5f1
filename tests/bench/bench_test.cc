// What the benchmark counts as a result, and the arithmetic of its summaries.

#include <gtest/gtest.h>

#include "bench/race.h"
#include "kernels/discovery.h"
#include "kernels/matmul/quantized/quantized.h"
#include "tests/kernels/harness.h"

namespace hone::bench {
namespace {

using testing::MakeProblem;
using Kind = Timing::Kind;

// Claims 7 microseconds, and answers with zeros.
class WrongPeer final : public Peer {
 public:
  explicit WrongPeer(bool yardstick) : yardstick_(yardstick) {}

  std::string name() const override { return yardstick_ ? "copy" : "wrong"; }
  std::string version() const override { return "1"; }
  bool is_yardstick() const override { return yardstick_; }

  absl::StatusOr<std::unique_ptr<PeerRun>> Load(const Problem& problem,
                                                absl::Span<const Bytes>) override {
    return std::make_unique<Run>(problem.outputs()[0].bytes());
  }

 private:
  struct Run final : PeerRun {
    explicit Run(int64_t bytes) : output(bytes) {}
    absl::StatusOr<double> Time(int64_t) override { return 7.0; }
    absl::StatusOr<Bytes> Output() override { return output; }
    Bytes output;
  };

  bool yardstick_;
};

Row RaceAgainst(absl::string_view words, Device& device,
                absl::Span<const std::unique_ptr<Peer>> peers) {
  const Problem problem = MakeProblem(words);
  const Entrant untuned = {kUntuned, DefaultConfig(problem, device.info())};
  return {"", problem, {}, Race(problem, device, {untuned}, peers, 1).value()};
}

TEST(Race, NeitherAWrongPeerNorAYardstickIsARival) {
  const std::unique_ptr<Peer> peers[] = {std::make_unique<WrongPeer>(false),
                                         std::make_unique<WrongPeer>(true)};
  for (const char* words : {"softmax --shape 5x30", "matmul --shape 9x10x11"}) {
    const Row row = RaceAgainst(words, *OpenDevice("cpu", {}).value(), peers);
    ASSERT_EQ(row.timings.size(), 3);
    EXPECT_GT(row.Hone().microseconds, 0);
    EXPECT_NE(row.timings[1].fault.find("element"), std::string::npos);
    EXPECT_EQ(row.Find("copy")->microseconds, 7);
    EXPECT_EQ(row.FastestLibrary(), nullptr);
  }
}

TEST(FullRace, EveryPeerThatWasBuiltIsCalledRightly) {
  const auto device = OpenDevice("cpu", {}).value();
  const auto peers = MakeCpuPeers(device->info());
  if (peers.empty()) GTEST_SKIP() << "no peer was built";
  for (const char* words :
       {"softmax --shape 5x30 --log", "softmax --shape 5x30x4 --axis 1",
        "softmax --shape 5x30 --dtype qasymm8", "matmul --shape 90x110x120 --batch 2 --transpose-a",
        "matmul --shape 1x10x11", "matmul --shape 1x10x11 --transpose-b",
        "matmul --shape 9x1x11 --transpose-a", "matmul --shape 9x10x11 --dtype bf16"}) {
    for (const Timing& timing : RaceAgainst(words, *device, peers).timings) {
      EXPECT_EQ(timing.fault, "") << timing.name << " on " << words;
    }
  }
}

TEST(FullRace, EveryPeerThatWasBuiltIsCalledRightlyWithCodes) {
  const auto device = OpenDevice("cpu", {}).value();
  const auto peers = MakeCpuPeers(device->info());
  if (peers.empty()) GTEST_SKIP() << "no peer was built";
  // Elsewhere some ways saturate.
  const bool has_vnni = device->info().features.contains("avx3_vnni");
  for (const char* words : {"matmul --shape 1x48x256 --b-bits 4 --b-group 128 --quantize-a",
                            "matmul --shape 20x35x80 --b-bits 4 --b-group 32 --transpose-b",
                            "matmul --shape 20x48x96 --b-bits 8 --quantize-a",
                            "matmul --shape 3x35x70 --dtype qasymm8 --scale 0.25 --zero-point 9"}) {
    const Row row = RaceAgainst(words, *device, peers);
    if (!has_vnni && QuantizedOf(row.problem).bits == 8) continue;
    for (const Timing& timing : row.timings) {
      EXPECT_EQ(timing.fault, "") << timing.name << " " << timing.config << " on " << words;
    }
  }
}

TEST(Results, KeepWidthsOfCodesApartAndCompareWithARead) {
  const auto row = [](const char* words, double peer) {
    return Row{"",
               MakeProblem(words),
               {},
               {{Kind::kHone, kTuned, "", 4},
                {Kind::kYardstick, kRead, "", 3},
                {Kind::kLibrary, "one", "", peer}}};
  };
  const Results results = {.rows = {row("matmul --shape 1x64x64 --b-bits 4", 8),
                                    row("matmul --shape 1x64x64 --b-bits 8", 2)}};
  const std::vector<Summary> summaries = results.Summaries();
  ASSERT_EQ(summaries.size(), 2);
  EXPECT_EQ(summaries[0].group, "matmul 4-bit");
  EXPECT_DOUBLE_EQ(summaries[0].floor, 2);
  EXPECT_DOUBLE_EQ(summaries[1].floor, 0.5);
  EXPECT_DOUBLE_EQ(results.rows[0].ShareOfLimit(), 0.75);
}

TEST(Results, CompareWithTheFastestLibraryOfEachRow) {
  const Problem problem = MakeProblem("matmul --shape 100x100x100");
  const DeviceLimits limits = {.bytes_per_second = 1e12, .flops = 1e12};
  const auto row = [&](const char* name, double hone, double one, double other) {
    return Row{name,
               problem,
               limits,
               {{Kind::kHone, kTuned, "", hone},
                {Kind::kYardstick, kPlain, "", 4},
                {Kind::kLibrary, "one", "", one},
                {Kind::kLibrary, "other", "", other}}};
  };
  const Results results = {.rows = {row("plain", 4, 2, 100), row("form", 5, 100, 40)}};
  const Summary summary = results.Summaries().at(0);
  EXPECT_EQ(summary.peer, "fastest");
  EXPECT_DOUBLE_EQ(summary.geometric_mean, 2);
  EXPECT_DOUBLE_EQ(summary.floor, 0.5);
  EXPECT_DOUBLE_EQ(results.rows[1].RelativeToPlain(), 1.25);
  EXPECT_DOUBLE_EQ(results.rows[0].ShareOfLimit(), 0.5);
}

}  // namespace
}  // namespace hone::bench
