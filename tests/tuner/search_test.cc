#include "tuner/search/search.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/db/scratch.h"
#include "tuner/search/replay.h"

namespace hone {
namespace {

using Landscape = std::function<std::optional<double>(const Config&)>;

Space Grid(const std::string& family, int axes, int values) {
  std::vector<Value> numbers;
  for (int value = 0; value < values; ++value) numbers.emplace_back(value);
  Space space(family);
  for (int axis = 0; axis < axes; ++axis) space.Parameter(absl::StrCat("p", axis), numbers);
  return space;
}

// 1 at its lowest. The first four parameters matter, and two of them only together.
double Bowl(const Config& c) {
  const auto square = [](double x) { return x * x; };
  return 1 + 0.1 * (square(c["p0"] - 2) + square(c["p1"] - 4) + square(c["p2"] - c["p3"] - 3));
}

struct Outcome {
  std::vector<Config> tried;
  double best = INFINITY;
};

// Results arrive `lag` proposals late, as when candidates are built ahead.
Outcome Explore(Search& search, const Landscape& landscape, size_t trials, size_t lag = 0) {
  Outcome outcome;
  for (size_t observed = 0; observed < trials; ++observed) {
    while (outcome.tried.size() < std::min(trials, observed + lag + 1)) {
      const std::optional<Config> config = search.Propose();
      if (!config) break;
      outcome.tried.push_back(*config);
    }
    if (observed == outcome.tried.size()) break;
    const std::optional<double> time = landscape(outcome.tried[observed]);
    search.Observe(outcome.tried[observed], time);
    outcome.best = std::min(outcome.best, time.value_or(INFINITY));
  }
  return outcome;
}

using Source = std::vector<Search::Timing>;

// What tuning another device would leave in the cache.
Source Tuned(const std::vector<Area>& areas, const Landscape& landscape, size_t trials) {
  Source source;
  for (const Config& config : Explore(*MakeModelSearch(areas, 99), landscape, trials).tried) {
    source.push_back({config, landscape(config)});
  }
  return source;
}

double MeanBest(const char* name, const std::vector<Area>& areas, const Landscape& landscape,
                size_t trials, size_t lag = 0, const std::vector<Source>& sources = {}) {
  constexpr int kRuns = 5;
  double sum = 0;
  for (int seed = 0; seed < kRuns; ++seed) {
    const auto search = Must(MakeSearch(name, areas, seed));
    for (const Source& source : sources) search->LearnFrom(source);
    sum += Explore(*search, landscape, trials, lag).best;
  }
  return sum / kRuns;
}

TEST(Search, VisitsEveryValidConfigOnceAndStops) {
  const Space odd = Grid("odd", 3, 4).Require("the sum is odd", [](const Config& c) {
    return (c["p0"] + c["p1"] + c["p2"]) % 2 == 1;
  });
  const Space words = Space("words").Parameter("isa", {"a", "b", "c"});
  const Landscape landscapes[] = {
      [](const Config&) { return 1.0; }, [](const Config&) { return std::nullopt; },
      [](const Config& c) { return 1.0 + std::hash<std::string>()(c.ToString()) % 1000; }};
  for (const char* name : {"model", "random", "exhaustive"}) {
    for (const Landscape& landscape : landscapes) {
      for (const size_t lag : {0, 20}) {
        const auto search = Must(MakeSearch(name, {{odd}, {words}, {Space("bare")}}, 1));
        if (lag > 0) {
          search->LearnFrom({});
          search->LearnFrom({{words.At({1}), std::nullopt}, {Config("bare", {}), 1}});
          search->LearnFrom({{odd.At({0, 0, 0}), 1},  // breaks the rule
                             {odd.At({0, 0, 1}), 2},
                             {odd.At({0, 0, 1}), 3},
                             {odd.At({0, 0, 1}).Set("p0", 77), 1},
                             {Config("other", {}), 1}});
        }
        std::set<std::string> distinct;
        const Outcome outcome = Explore(*search, landscape, 100, lag);
        for (const Config& config : outcome.tried) {
          EXPECT_TRUE(config.family() != "odd" || odd.Allows(config));
          distinct.insert(config.ToString());
        }
        EXPECT_EQ(outcome.tried.size(), 32 + 3 + 1) << name;
        EXPECT_EQ(distinct.size(), outcome.tried.size()) << name;
      }
    }
  }
}

TEST(Search, DrawsOnPastItsFirstSample) {
  const auto search = Must(MakeSearch("random", {{Grid("g", 2, 60)}}, 1));
  EXPECT_EQ(Explore(
                *search, [](const Config&) { return 1.0; }, 5000)
                .tried.size(),
            3600);
}

TEST(Search, ProposesItsStartsFirstUnlessTheyAreKnown) {
  const Space space = Grid("g", 1, 9);
  const auto search = Must(MakeSearch("model", {{space}}, 1));
  search->Observe(space.At({1}), 5);
  search->Claim(space.At({2}));
  search->StartFrom({space.At({1}), space.At({7}), Config("other", {}), space.At({2}),
                     space.At({7}), space.At({0})});
  EXPECT_EQ(search->Propose(), space.At({7}));
  EXPECT_EQ(search->Propose(), space.At({0}));
}

TEST(ModelSearch, BeatsRandomInASpaceTooLargeToList) {
  const std::vector<Area> areas = {{Grid("g", 12, 8)}};
  EXPECT_LT(MeanBest("model", areas, Bowl, 80), 1.05);
  EXPECT_GT(MeanBest("random", areas, Bowl, 80), 1.1);
}

TEST(ModelSearch, CopesWithLateResultsAndFailures) {
  const Landscape cliff = [](const Config& c) {
    return c["p4"] > 4 ? std::nullopt : std::optional(Bowl(c));
  };
  EXPECT_LT(MeanBest("model", {{Grid("g", 6, 8)}}, cliff, 80, /*lag=*/12), 1.05);
}

TEST(ModelSearch, SpendsItsTrialsOnTheBestFamily) {
  const auto search = Must(
      MakeSearch("model", {{Grid("slow", 8, 8)}, {Grid("fast", 5, 8)}, {Grid("broken", 8, 8)}}, 1));
  const Landscape landscape = [](const Config& c) -> std::optional<double> {
    if (c.family() == "broken") return std::nullopt;
    return Bowl(c) * (c.family() == "slow" ? 4 : 1);
  };
  const Outcome outcome = Explore(*search, landscape, 70);
  EXPECT_EQ(outcome.best, 1);
  EXPECT_GT(std::ranges::count(outcome.tried, "fast", &Config::family), 45);
}

TEST(ModelSearch, FindsThePowersOfTwoAmongHundredsOfValues) {
  std::vector<Value> sizes;
  for (int size = 1; size <= 300; ++size) sizes.emplace_back(size);
  const Space space = Grid("g", 4, 8).Parameter("size", sizes);
  const Landscape aligned = [](const Config& c) { return Bowl(c) * (c["size"] % 64 == 0 ? 1 : 3); };
  EXPECT_LT(MeanBest("model", {{space}}, aligned, 60), 1.2);

  const Landscape smooth = [](const Config& c) {
    return Bowl(c) * (1 + std::pow(std::log(c["size"] / 90.0), 2));
  };
  EXPECT_LT(MeanBest("model", {{space}}, smooth, 60), 1.1) << "64 or 128 would give 1.12";
}

TEST(Sources, GiveTheirWinnersAfterTheStarts) {
  const Space space = Grid("g", 1, 9);
  const Space other = Grid("h", 1, 9);
  const auto search = MakeModelSearch({{space}, {other}}, 1);
  search->LearnFrom({{space.At({2}), 9}, {space.At({3}), std::nullopt}, {other.At({4}), 5}});
  search->LearnFrom({{space.At({5}), 7000}, {space.At({6}), 6000}});
  search->StartFrom({space.At({8})});
  EXPECT_EQ(search->Propose(), space.At({8}));
  EXPECT_EQ(search->Propose(), other.At({4}));
  EXPECT_EQ(search->Propose(), space.At({6}));
}

TEST(Sources, HelpEvenIfPartial) {
  const std::vector<Area> areas = {{Grid("g", 10, 8)}};
  const Landscape similar = [](const Config& c) { return 40 * std::sqrt(Bowl(c)); };
  EXPECT_LT(MeanBest("model", areas, Bowl, 8, 0, {Tuned(areas, similar, 60)}),
            MeanBest("model", areas, Bowl, 8) - 0.1);
}

TEST(Sources, AreQuestionedIfRightAboutAllButOneParameter) {
  const std::vector<Area> areas = {{Grid("g", 10, 8)}};
  const Landscape shifted = [](Config c) { return 40 * Bowl(c.Set("p0", c["p0"] - 2)); };
  EXPECT_LT(MeanBest("model", areas, Bowl, 70, 0, {Tuned(areas, shifted, 60)}), 1.1);
}

// Times that no model of the parameters could predict.
Landscape Rough(unsigned salt) {
  return [salt](const Config& c) {
    return 1 + std::mt19937(salt + 1000 * c["p0"] + 30 * c["p1"])() % 1000 / 100.0;
  };
}

TEST(Sources, AreWeighedByHowWellTheyAgreeWithTheTrials) {
  const Space space = Grid("g", 2, 30);
  const Landscape here = Rough(0);
  std::vector<Source> sources(4);
  space.ForEach([&](const Config& config) {
    for (unsigned i = 0; i < 3; ++i) sources[i].push_back({config, Rough(i + 1)(config)});
    sources[3].push_back({config, here(config)});
    return true;
  });
  const auto search = MakeModelSearch({{space}}, 1);
  for (const Source& source : sources) search->LearnFrom(source);
  const std::vector<Config> tried = Explore(*search, here, 30).tried;
  const auto in_fastest_tenth = [&](const Config& config) { return here(config) < 2; };
  EXPECT_GE(std::count_if(tried.end() - 15, tried.end(), in_fastest_tenth), 12);
}

TEST(Sources, DoLittleHarmIfTheyMislead) {
  const std::vector<Area> areas = {{Grid("g", 6, 8)}};
  const Source reversed = Tuned(
      areas, [](const Config& c) { return 1 / Bowl(c); }, 60);
  EXPECT_LT(MeanBest("model", areas, Bowl, 60, 0, {reversed}), 1.05);
  EXPECT_LT(MeanBest("model", areas, Bowl, 60, 0, {Tuned(areas, Rough(0), 60)}), 1.05);
}

TEST(Replay, MatchesASourcesRowsByValueAndItsColumnsByName) {
  RecordedSpace space = Must(RecordedSpace::Parse(
      "a,b,c,t,d\n1,2,x,5,0\n2,1,x,4,0\n2,2,x,3,0\n1,2,y,2,0\n2,1,y,1,0\n2,0.5,y,6,0\n"));
  Must(space.AddSource(
      "c,b,a,ms,sd\nz,1,1,1,0\nx,1,1,1,0\ny, 2.0,1,7,0\nx,2,2,0,0\ny,.50,2,8,0\nx,1,2,9,0\n"));
  EXPECT_EQ(Must(space.Replay("model", 3, 0)).visited, (std::vector<int64_t>{3, 5, 1}));
  EXPECT_TRUE(Fails(space.AddSource("a,b,e,t,d\n1,2,x,5,0\n"), kInvalidArgument,
                    "are a, b, e, but those of the replayed space are a, b, c"));
}

TEST(Replay, ReadsColumnsByPositionAndCountsRowsFromZero) {
  const RecordedSpace space =
      Must(RecordedSpace::Parse("\xEF\xBB\xBFtime,b,fixed,c,d\r\n2.5,x,1,8,0\r\n0.5,x,1,"
                                "CompilationFailed,\r\n0.5,y,1,2,0.1\r\n"));
  const RecordedSpace::Run whole = Must(space.Replay("exhaustive", 10, 0));
  EXPECT_EQ(whole.visited, (std::vector<int64_t>{1, 2, 0}));
  EXPECT_EQ(whole.fraction_of_best, 1);
  for (int seed = 0; seed < 10; ++seed) {
    const RecordedSpace::Run one = Must(space.Replay("model", 1, seed));
    EXPECT_EQ(one.fraction_of_best, std::vector<double>({0.25, 0, 1}).at(one.visited.at(0)));
  }
}

TEST(Replay, NamesWhatIsWrongWithAFile) {
  constexpr auto kBad = absl::StatusCode::kInvalidArgument;
  EXPECT_TRUE(Fails(RecordedSpace::Parse(""), kBad, "header"));
  EXPECT_TRUE(Fails(RecordedSpace::Parse("a,t,d\n1,2,0\n2,3\n"), kBad, "line 3 has 2 cells"));
  EXPECT_TRUE(Fails(RecordedSpace::Parse("a,t,d\n1,2,0\n1,3,0\n"), kBad, "config of line 2"));
  EXPECT_TRUE(Fails(RecordedSpace::Parse("a,t,d\n1,x,0\n"), kBad, "positive time"));
}

}  // namespace
}  // namespace hone
