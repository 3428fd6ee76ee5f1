#include "kernels/core/space.h"

#include <gtest/gtest.h>

#include <set>

#include "kernels/core/catalog.h"
#include "kernels/discovery.h"
#include "tests/kernels/harness.h"

namespace hone {
namespace {

Space ToySpace() {
  return Space("toy")
      .Parameter("x", {1, 2, 4, 8})
      .Parameter("y", {1, 2, 4})
      .Parameter("way", {"up", "down"})
      .Require("x * y is at most 8", [](const Config& c) { return c["x"] * c["y"] <= 8; });
}

Config Parsed(absl::string_view text) { return Config::Parse(text).value(); }

void ExpectRefusal(const absl::Status& status, absl::string_view cause) {
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << cause;
  EXPECT_NE(status.message().find(cause), std::string::npos) << status;
}

TEST(Config, ReadsWhatItWrites) {
  const Config config = Parsed(" toy: x=4, way=up ");
  EXPECT_EQ(config["x"], 4);
  EXPECT_EQ(config.word("way"), "up");
  EXPECT_EQ(config.ToString(), "toy:x=4,way=up");
}

TEST(Config, RefusesAnythingButNamesAndValues) {
  ExpectRefusal(Config::Parse("").status(), "family");
  ExpectRefusal(Config::Parse("toy:x").status(), "'x' is not name=value");
  ExpectRefusal(Config::Parse("toy:x=1,x=2").status(), "twice");
  ExpectRefusal(Config::Parse("toy:x=1 -DEVIL").status(), "is not name=value");
  ExpectRefusal(Config::Parse(std::string(2000, 'a')).status(), "limit");
}

TEST(Space, CheckNamesWhatIsWrong) {
  EXPECT_EQ(ToySpace().Check(Parsed("toy:way=up,y=2,x=4")), absl::OkStatus());
  ExpectRefusal(ToySpace().Check(Parsed("toy:x=8,y=2,way=up")), "x * y is at most 8");
  ExpectRefusal(ToySpace().Check(Parsed("toy:x=3,y=2,way=up")), "takes 1, 2, 4, 8");
  ExpectRefusal(ToySpace().Check(Parsed("toy:x=1,way=up")), "does not set y");
  ExpectRefusal(ToySpace().Check(Parsed("toy:x=1,y=1,way=up,z=1")), "unknown parameter z");
}

TEST(Space, SamplesAreValidDistinctAndCoverIt) {
  const Space space = ToySpace();
  EXPECT_EQ(space.Count(), 18);
  std::mt19937_64 random(1);
  for (int64_t count : {1, 2, 10, 100}) {
    std::set<std::string> ever;
    for (int i = 0; i < 200; ++i) {
      std::set<std::string> sample;
      for (const Config& config : space.Sample(count, random)) {
        EXPECT_TRUE(space.Allows(config));
        sample.insert(config.ToString());
      }
      EXPECT_EQ(sample.size(), std::min<int64_t>(count, 18));
      ever.merge(sample);
    }
    EXPECT_EQ(ever.size(), 18);
  }
}

TEST(Space, NearestMovesAsLittleAsItCan) {
  EXPECT_EQ(ToySpace().Nearest(Parsed("toy:x=100,way=down")), Parsed("toy:x=8,y=1,way=down"));
  const Config wish = Parsed("toy:x=8,y=2,way=up");
  EXPECT_EQ(ToySpace().Nearest(wish), Parsed("toy:x=4,y=2,way=up"));
  EXPECT_EQ(ToySpace().Nearest(wish, Parsed("toy:x=8")), Parsed("toy:x=8,y=1,way=up"));
}

TEST(Catalog, EachFamilyHasOneRowThatAlwaysAppliesAndADigest) {
  for (const Operator& op : AllOperators()) {
    for (const FamilyRule& rule : op.families) {
      EXPECT_EQ(FindFamily(op, rule.family->name()), rule.family.get());
      EXPECT_EQ(std::ranges::count(FamiliesOf(op), rule.family.get()), 1) << rule.family->name();
      EXPECT_EQ(rule.family->Digest().size(), 16) << rule.family->name();
    }
  }
}

TEST(Catalog, ResolvesPartialConfigsAndExplainsBadOnes) {
  const auto device = OpenDevice("cpu", {}).value();
  const DeviceInfo& info = device->info();
  const Problem problem = testing::MakeProblem("matmul --shape 300x300x300 --dtype bf16");
  for (const std::string& isa : info.isas) {
    const Config config = ResolveConfig("packed:threads=1,isa=" + isa, problem, info).value();
    EXPECT_EQ(config.word("isa"), isa);
    EXPECT_EQ(FindFamily(problem.op(), "packed")->SpaceFor(problem, info).Check(config),
              absl::OkStatus());
  }
  ExpectRefusal(ResolveConfig("nothing", problem, info).status(), "'nothing' is unknown");
  ExpectRefusal(ResolveConfig("rows", problem, info).status(), "it is for softmax");
  ExpectRefusal(ResolveConfig("direct", problem, info).status(), "cannot run this problem");
  ExpectRefusal(ResolveConfig("packed:threads=0", problem, info).status(), "sets threads to 0");
  ExpectRefusal(ResolveConfig("packed:colour=red", problem, info).status(), "colour");
}

}  // namespace
}  // namespace hone
