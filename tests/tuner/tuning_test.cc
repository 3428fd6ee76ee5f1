#include <gtest/gtest.h>

#include <map>
#include <set>

#include "kernels/core/catalog.h"
#include "tests/tuner/tuner_fixture.h"
#include "tuner/measure.h"

namespace hone {
namespace {

using Tuning = TunerFixture;
using enum absl::StatusCode;

constexpr absl::string_view kBest = "scripted:x=7,y=3";

size_t Distinct(const std::vector<db::Trial>& trials) {
  std::set<std::string> configs;
  for (const db::Trial& trial : trials) configs.insert(trial.config);
  return configs.size();
}

TEST_F(Tuning, EachFaultCostsOneTrialAndNeverWins) {
  const Budget budget{.effort = Effort::kExhaustive, .families = {"faulty"}};
  const TuneResult result = Must(Tune({budget}));
  EXPECT_EQ(result.config.ToString(), "faulty:fault=none");
  EXPECT_EQ(result.trials, 11);
  EXPECT_EQ(result.failures, 8);

  std::map<std::string, db::Trial> latest;
  for (const db::Trial& trial : Trials()) latest[trial.config] = trial;
  using enum db::Outcome;
  const std::tuple<std::string, db::Outcome, std::string> expected[] = {
      {"crash", kCrashed, "signal 6"},
      {"hang", kTimedOut, "no answer"},
      {"wrong", kWrong, "element 3199 is 1,"},
      {"partial", kWrong, "nan"},
      {"overrun", kWrong, "past the end"},
      {"scribble", kWrong, "input"},
      {"no_build", kBuildFailed, "error near ?"},
      {"no_launch", kLaunchFailed, "out of registers"},
      {"fickle", kWrong, "element 3199"}};
  for (const auto& [fault, outcome, words] : expected) {
    const db::Trial& trial = latest["faulty:fault=" + fault];
    EXPECT_EQ(trial.outcome, outcome) << fault;
    EXPECT_TRUE(absl::StrContains(trial.reason, words)) << trial.reason;
  }

  const size_t recorded = Trials().size();
  const TuneResult again = Must(Tune({budget}));
  EXPECT_EQ(again.config, result.config);
  EXPECT_EQ(Trials().size(), recorded);
}

TEST_F(Tuning, VerifyBlamesOnlyTheConfig) {
  Tuner tuner(device_, options_);
  for (const std::string fault : {"crash", "hang", "partial", "no_build"}) {
    EXPECT_EQ(tuner.Verify(problem_, Parsed("faulty:fault=" + fault)).code(), kFailedPrecondition);
  }
  EXPECT_EQ(tuner.Verify(problem_, Parsed("faulty:fault=none")), absl::OkStatus());
  EXPECT_EQ(Must(tuner.Time(problem_, Parsed(kBest))), 100);

  options_.worker_program = folder_ / "missing";
  EXPECT_TRUE(
      Fails(Tuner(device_, options_).Verify(problem_, Parsed(kBest)), kUnavailable, "missing"));
  EXPECT_TRUE(Fails(Tune({}), kUnavailable, "missing"));
  EXPECT_TRUE(Trials().empty());
}

TEST_F(Tuning, FindsAWinnerAndStoresIt) {
  const TuneResult result = Must(Tune({Scripted(40)}));
  EXPECT_EQ(result.trials, 40);
  EXPECT_EQ(result.config.ToString(), kBest);
  EXPECT_EQ(result.kernel_us, 100);
  EXPECT_DOUBLE_EQ(result.default_us, ScriptedMicroseconds(0, 0));
  const db::Entry entry = *Must(store_->Find(SubjectOf(problem_, device_).key));
  EXPECT_EQ(entry.Winner(CurrentOn(device_, problem_))->config, kBest);
}

TEST_F(Tuning, RealKernelsStartFromTheDefaultAndEndWithATrialThatPassed) {
  options_ = {.lease_directory = options_.lease_directory};
  for (const char* words : {"softmax --shape 64x100", "matmul --shape 48x56x64 --constant-b"}) {
    problem_ = Must(ParseProblem(words));
    const TuneResult result = Must(Tune({{.trials = 12}}));
    EXPECT_EQ(result.failures, 0);
    EXPECT_GT(result.kernel_us, 0);
    EXPECT_TRUE(std::ranges::any_of(Trials(), [&](const db::Trial& trial) {
      return trial.config == result.config.ToString() && trial.outcome == db::Outcome::kOk;
    }));
    EXPECT_EQ(Trials().front().config, DefaultConfig(problem_, device_).ToString());
  }
}

TEST_F(Tuning, AnIncumbentOutlastsAGainWithinTheMargin) {
  const Config incumbent = Parsed("scripted:x=7,y=4");
  Must(store_->Conclude(SubjectOf(problem_, device_),
                        {.config = incumbent.ToString(),
                         .stamp = StampOf(problem_, incumbent, device_),
                         .kernel_us = 1},
                        CurrentOn(device_, problem_)));
  const TuneResult result = Must(Tune({Scripted(100)}));
  EXPECT_EQ(result.config, incumbent);
  EXPECT_EQ(result.kernel_us, 100.5);
}

TEST(Judge, AsksForAMarginAboveTheNoise) {
  const auto winner = [](std::vector<double> holder, std::vector<double> challenger) {
    const std::vector<Finalist> finalists = {{.times = holder}, {.times = challenger}};
    return Judge(finalists, 1) - finalists.data();
  };
  EXPECT_EQ(winner({100, 100, 100, 100, 100}, {96, 96, 97, 96, 95}), 1);
  EXPECT_EQ(winner({100, 100, 100, 100, 100}, {96, 80, 110, 88, 105}), 0);
  EXPECT_EQ(winner({100, 150, 200, 120, 170}, {96, 144, 192, 115, 163}), 1);  // drift is not noise
  EXPECT_EQ(winner({100, 100, 100, 100, 100}, {101, 10, 101, 101, 101}), 0);
}

TEST(Judge, OnANoisyMachineAsksForAGainBeyondTheNoise) {
  const auto winner = [](std::vector<double> holder, std::vector<double> challenger, double noise) {
    const std::vector<Finalist> finalists = {{.times = holder}, {.times = challenger}};
    return Judge(finalists, 1, noise) - finalists.data();
  };
  EXPECT_EQ(winner({180, 180, 180}, {100, 100, 100}, 0.5), 1);
  EXPECT_EQ(winner({180, 180, 180}, {100, 100, 100}, 1.0), 0);
  // The holder's one undisturbed run shows that there is little to gain.
  EXPECT_EQ(winner({180, 103, 180, 180, 180, 180, 180}, std::vector(7, 100.0), 0.5), 0);
}

TEST_F(Tuning, ANoisyVerdictIsMarkedAndTunedAgainButDisplacesNoQuietOne) {
  const auto tune = [&](bool jitter, const TuneOptions& options) {
    jitter ? setenv("HONE_TEST_JITTER", "1", 1) : unsetenv("HONE_TEST_JITTER");
    options_.ignore_noise = !jitter;
    return Must(Tune(options));
  };
  const auto stored = [&] {
    return *Must(store_->Find(SubjectOf(problem_, device_).key))
                ->Winner(CurrentOn(device_, problem_));
  };
  EXPECT_TRUE(tune(true, {Scripted(1), true}).noisy);
  EXPECT_TRUE(stored().noisy);

  EXPECT_FALSE(tune(false, {Scripted(1), true}).already_done);
  EXPECT_FALSE(stored().noisy);

  tune(false, {Scripted(100)});
  const db::Verdict quiet = stored();
  EXPECT_TRUE(tune(true, {Scripted(1)}).noisy);
  EXPECT_EQ(stored(), quiet);
}

TEST_F(Tuning, AStaleWinnerUnderTheReleasedModelCompetes) {
  db::Subject subject = SubjectOf(problem_, device_);
  subject.key.model = device_.ReleasedModel();
  Must(store_->Conclude(subject,
                        {.config = Parsed(kBest).ToString(),
                         .stamp = {"an older driver", "an older digest"},
                         .kernel_us = 1,
                         .default_us = 2},
                        CurrentOn(device_, problem_)));
  EXPECT_EQ(Must(Tune({Scripted(1)})).config, Parsed(kBest));
}

TEST_F(Tuning, ForceForgetsTheTrialsAndTheWinnersAdvantage) {
  Must(Tune({Scripted(100)}));
  Budget budget = Scripted(4);
  budget.force = true;
  EXPECT_EQ(Must(Tune({budget, true})).trials, 4);
  EXPECT_EQ(Trials().size(), 4);
  EXPECT_TRUE(Must(Tune({Scripted(4), true})).already_done);
}

TEST_F(Tuning, AFailureThatTheMachineMayHaveCausedIsTriedAgain) {
  const Config best = Parsed(kBest);
  db::Trial failure = {.at = absl::Now(),
                       .config = best.ToString(),
                       .stamp = StampOf(problem_, best, device_),
                       .outcome = db::Outcome::kBuildFailed};
  EXPECT_FALSE(failure.Lapsed());
  failure.at -= absl::Hours(2);
  EXPECT_TRUE(failure.Lapsed());
  EXPECT_FALSE((db::Trial{.at = failure.at, .outcome = db::Outcome::kWrong}.Lapsed()));

  failure.imported = true;
  Must(store_->Record(SubjectOf(problem_, device_), failure));
  EXPECT_EQ(Must(Tune({Scripted(100)})).trials, 100);
}

TEST(FinalRounds, NobodyLeavesBeforeASlowerFinalist) {
  const Finalist leader = {.times = {100, 100, 100}}, steady = {.times = {150, 150, 150}},
                 noisy = {.times = {90, 250, 400}}, far = {.times = {300, 300, 300}};
  EXPECT_LT(SlowestToStay({&leader, &steady, &far}), 150);
  EXPECT_EQ(SlowestToStay({&leader, &steady, &noisy, &far}), 250);
}

TEST_F(Tuning, ResumesWithoutRepeatingAndThenSkips) {
  int64_t done = 0;
  EXPECT_TRUE(Fails(Tune({.budget = Scripted(20),
                          .resume = true,
                          .progress = [&](auto& now) { done = now.trials; },
                          .cancelled = [&] { return done == 7; }}),
                    kCancelled, "cancelled"));
  EXPECT_EQ(Trials().size(), 7);

  const TuneResult resumed = Must(Tune({Scripted(20), true}));
  EXPECT_EQ(resumed.trials, 13);
  EXPECT_FALSE(resumed.already_done);

  const TuneResult skipped = Must(Tune({Scripted(15), true}));
  EXPECT_TRUE(skipped.already_done);
  EXPECT_EQ(skipped.config, resumed.config);

  EXPECT_EQ(Must(Tune({Scripted(25), true})).trials, 5);
  EXPECT_EQ(Must(Tune({Scripted(3), false})).trials, 3);
  EXPECT_TRUE(Must(Tune({Scripted(25), true})).already_done);
  EXPECT_EQ(Trials().size(), 28);
  EXPECT_EQ(Distinct(Trials()), 28);
}

TEST_F(Tuning, StartsFromStaleNearbyAndForeignWinners) {
  ASSERT_EQ(Must(Tune({Scripted(40)})).config.ToString(), kBest);
  const std::vector<std::string> expected = {"scripted:x=0,y=0", std::string(kBest)};

  setenv("HONE_TEST_DIGEST", "changed", /*overwrite=*/1);
  EXPECT_EQ(Tried(Scripted(2)), expected);
  problem_ = Must(ParseProblem("softmax --shape 20x180 --log"));
  EXPECT_EQ(Tried(Scripted(2)), expected);
  device_.name = "Another processor";
  EXPECT_EQ(Tried(Scripted(2)), expected);
}

TEST_F(Tuning, LearnsFromTheTrialsThatDidNotWinElsewhere) {
  Must(Tune({Scripted(100)}));
  const std::string runner_up = "scripted:x=7,y=4";
  setenv("HONE_TEST_DIGEST", "changed", /*overwrite=*/1);
  EXPECT_EQ(Tried(Scripted(3)).back(), runner_up);
  problem_ = Must(ParseProblem("softmax --shape 20x180 --log"));
  EXPECT_EQ(Tried(Scripted(3)).back(), runner_up);
  device_.name = "Another processor";
  EXPECT_EQ(Tried(Scripted(3)).back(), runner_up);
}

TEST_F(Tuning, ASeedRepeatsTheSearch) {
  const auto tried_with = [&](uint64_t seed, const std::string& cache) {
    store_ = Must(db::Store::Open(folder_ / cache));
    return Tried({.trials = 15, .families = {"scripted"}, .seed = seed});
  };
  const std::vector<std::string> first = tried_with(5, "a");
  EXPECT_EQ(tried_with(5, "b"), first);
  EXPECT_NE(tried_with(6, "c"), first);
}

TEST_F(Tuning, TheShortestBudgetStillTimesTheDefault) {
  const TuneResult result = Must(Tune({{.seconds = 1e-9}}));
  EXPECT_EQ(result.trials, 1);
  EXPECT_EQ(result.config, result.default_config);
}

TEST_F(Tuning, BuildsAheadForAGpu) {
  device_.is_gpu = true;
  options_.device.program_cache = folder_ / "programs";
  Tuner tuner(device_, options_);
  const TuneResult faulty =
      Must(tuner.Tune(problem_, *store_, {{.trials = 99, .families = {"faulty"}}}));
  EXPECT_EQ(faulty.trials, 11);
  EXPECT_EQ(faulty.failures, 8);

  problem_ = Must(ParseProblem("softmax --shape 3x77 --log"));
  EXPECT_EQ(Must(tuner.Tune(problem_, *store_, {Scripted(45)})).config.ToString(), kBest);
  EXPECT_EQ(Trials().size(), 45);
  EXPECT_EQ(Distinct(Trials()), 45);
}

TEST_F(Tuning, RefusesBadRequestsByName) {
  EXPECT_TRUE(Fails(Tune({{.trials = 0}}), kInvalidArgument, "--trials"));
  EXPECT_TRUE(Fails(Tune({{.seconds = NAN}}), kInvalidArgument, "--seconds"));
  EXPECT_TRUE(Fails(Tune({{.search = "lucky"}}), kInvalidArgument, "lucky"));
  EXPECT_TRUE(Fails(Tune({{.families = {"rose"}}}), kInvalidArgument, "rose"));
  EXPECT_TRUE(Fails(Tune({{.families = {"packed"}}}), kInvalidArgument, "cannot run"));
  problem_ = Must(ParseProblem("softmax --shape 0x5"));
  EXPECT_TRUE(Fails(Tune({}), kInvalidArgument, "empty"));
}

TEST(Budget, SurvivesTextAndKnowsWhatItCovers) {
  const std::string text = "effort=rapid trials=9 seconds=0.1 families=a,b search=random seed=7";
  EXPECT_EQ(Budget::Parse(text)->ToString(), text);
  EXPECT_FALSE(Budget::Parse("trials=many"));

  const auto covers = [](const char* done, const char* wanted) {
    return Budget::Parse(done)->Covers(*Budget::Parse(wanted));
  };
  EXPECT_TRUE(covers("effort=normal", "effort=rapid"));
  EXPECT_FALSE(covers("effort=rapid", "effort=normal"));
  EXPECT_TRUE(covers("effort=exhaustive", "trials=1000"));
  EXPECT_FALSE(covers("effort=exhaustive trials=2", "effort=rapid"));
  EXPECT_TRUE(covers("trials=9", "trials=9 seconds=1"));
  EXPECT_FALSE(covers("trials=9 seconds=1", "trials=9"));
  EXPECT_TRUE(covers("families=a,b", "families=b"));
  EXPECT_FALSE(covers("families=a", "effort=normal"));
}

}  // namespace
}  // namespace hone
