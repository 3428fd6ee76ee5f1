// When an untuned problem gets another's winner. Log-softmax has invented times here, so that each
// race has one outcome.

#include "absl/strings/str_cat.h"
#include "kernels/core/catalog.h"
#include "tests/server/engine/fixture.h"

namespace hone {
namespace {

constexpr char kFaster[] = "scripted:x=7,y=3";  // than the default
constexpr char kSlower[] = "scripted:x=0,y=9";

class NeighboursTest : public EngineTest {
 protected:
  static std::string Log(absl::string_view shape) {
    return absl::StrCat("softmax --log --shape ", shape);
  }
  Choice AfterARace(absl::string_view problem) {
    return Must(engine().Bench(Parse(problem), kOnCpu)).choice;
  }
  std::vector<db::Trial> Races(absl::string_view problem) {
    std::vector<db::Trial> checks = TrialsOf(problem, db::Purpose::kCheck);
    std::erase_if(checks, [](const db::Trial& check) { return check.speedup == 0; });
    return checks;
  }
};

TEST_F(NeighboursTest, TheNearestWinnerThatCanRunIsTheOneThatRaces) {
  Plant(Log("64x201"), {.config = "gone:a=1"});
  Plant(Log("128x200"), {.config = kFaster, .ran_here = false});
  Plant(Log("64x400"), {.config = "scripted:x=7,y=4"});
  EXPECT_EQ(AfterARace(Log("64x200")).config, kFaster);
  EXPECT_EQ(AfterARace("softmax --shape 64x200").origin, Origin::kDefault);
}

TEST_F(NeighboursTest, AWinnerServesOnlyOnceItHasBeatenTheDefault) {
  Plant(Log("64x200"), {.config = kFaster});
  EXPECT_EQ(OriginOf(Log("128x200")), Origin::kDefault);
  EXPECT_TRUE(Eventually([&] { return OriginOf(Log("128x200")) == Origin::kNearest; }));
  Restart();
  EXPECT_EQ(Must(Serve(Log("128x200"))).choice.config, kFaster);
  EXPECT_EQ(Races(Log("128x200")).size(), 1);
}

TEST_F(NeighboursTest, AWinnerThatLosesItsRaceGivesWayHoweverClose) {
  Plant(Log("64x200"), {.config = kSlower});
  for (const char* shape : {"65x200", "128x200"}) {
    EXPECT_EQ(AfterARace(Log(shape)).origin, Origin::kDefault);
    EXPECT_EQ(OriginOf(Log(shape)), Origin::kDefault);
    EXPECT_LT(Races(Log(shape)).at(0).speedup, 1);
  }
}

TEST_F(NeighboursTest, NothingComesFromFarAwayOrFromAnEntryWithoutEvidence) {
  Plant(Log("64x1000"), {.config = kFaster});
  for (const char* shape : {"8x1000", "512x1000", "64x8000", "256x250"}) {
    EXPECT_EQ(AfterARace(Log(shape)).origin, Origin::kNearest) << shape;
  }
  for (const char* shape : {"1x3", "7x1000", "513x1000", "256x4000", "7x9000"}) {
    EXPECT_EQ(AfterARace(Log(shape)).origin, Origin::kDefault) << shape;
  }
  Plant(Log("4x4"), {.config = kFaster, .kernel_us = 19.9});
  EXPECT_EQ(AfterARace(Log("8x4")).origin, Origin::kDefault);
  Plant(Log("4000x4"), {.config = kFaster, .noisy = true});
  EXPECT_EQ(AfterARace(Log("4001x4")).origin, Origin::kDefault);
}

TEST_F(NeighboursTest, OnlyWhatTheTuningChangedIsCarriedOverAndIsMadeValid) {
  const auto default_of = [&](const std::string& problem) {
    return DefaultConfig(Parse(problem), InfoOf("cpu"));
  };
  const auto raced = [&](const std::string& home, const char* winner, const std::string& near) {
    Plant(home, {.config = Must(ResolveConfig(winner, Parse(home), InfoOf("cpu"))).ToString()});
    AfterARace(near);
    return Must(Config::Parse(Races(near).at(0).config));
  };
  // The block of 32 is no more than the small problem's K.
  const std::string deeper = "matmul --shape 128x1024x128 --constant-b";
  const Config grown = raced("matmul --shape 128x1024x32", "packed:prefetch=b", deeper);
  EXPECT_EQ(grown.word("prefetch"), "b");
  EXPECT_GT(grown["kc"], 32);

  // A constant B cannot be packed late.
  const std::string constant = "matmul --shape 128x128x2048 --constant-b";
  const Config moved = raced("matmul --shape 64x128x2048", "packed:pack=late,kc=32", constant);
  EXPECT_NE(moved.word("pack"), "late");
  EXPECT_EQ(moved["kc"], 32);
  EXPECT_NE(moved, default_of(constant));
}

TEST_F(NeighboursTest, AWrongWinnerIsFoundOutInItsRace) {
  Plant("softmax --shape 5x77", {.config = "wrong:crash=1"});
  EXPECT_EQ(AfterARace("softmax --shape 6x77").origin, Origin::kDefault);
  EXPECT_EQ(TrialsOf("softmax --shape 6x77", db::Purpose::kCheck).at(0).outcome,
            db::Outcome::kCrashed);
}

TEST_F(NeighboursTest, WhatTheFirstReleaseStoredCanBeBorrowed) {
  Plant(Log("64x200"), {.config = kFaster, .by_first_release = true});
  EXPECT_EQ(AfterARace(Log("65x200")).origin, Origin::kNearest);
}

}  // namespace
}  // namespace hone
