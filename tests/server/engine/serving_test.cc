#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/lru_cache.h"
#include "kernels/core/catalog.h"
#include "tests/server/engine/fixture.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

using ServingTest = EngineTest;
using db::Purpose;

TEST_F(ServingTest, ServesDefaultsOnEveryDeviceWithNoWorker) {
  options_.tuner.worker_program = folder_ / "absent";
  for (const DeviceInfo& device : engine().devices()) {
    for (const char* problem :
         {kSoftmax, "matmul --shape 9x7x5 --bias-shape 7", "softmax --shape 0x5"}) {
      const Served served = Must(Serve(problem, {.device = device.id, .tune = TuneMode::kNever}));
      EXPECT_EQ(served.choice.device, device.id);
      EXPECT_EQ(served.choice.origin, Origin::kDefault);
      EXPECT_FALSE(served.tuning_queued);
    }
  }
}

TEST_F(ServingTest, ProblemsOfOneKeyDoNotShareAPlan) {
  options_.limits.plans = 2;
  for (int round = 0; round < 2; ++round) {
    for (const char* alpha : {"1", "2", "2.0001", "-1"})
      Must(Serve(absl::StrCat("matmul --shape 9x7x5 --alpha ", alpha)));
  }
}

TEST_F(ServingTest, TakesMemoryAtAnyAlignment) {
  const Problem problem = Parse(kSoftmax);
  std::mt19937_64 random(1);
  const std::vector<Bytes> inputs = RandomInputs(problem, random);
  Bytes shifted = inputs[0], output(problem.outputs()[0].bytes() + 1);
  shifted.insert(shifted.begin(), std::byte());
  Must(engine().Execute(problem, kOnCpu, {absl::MakeConstSpan(shifted).subspan(1)},
                        [&](int64_t) { return &output[1]; }));
  output.erase(output.begin());
  Must(Compare(problem.dtype(), problem.op().reference(problem, inputs)[0], output));
}

TEST_F(ServingTest, ATunedConfigServesAfterARestartWithNoTrial) {
  const Tuned tuned = Tune(kSoftmax);
  EXPECT_EQ(tuned.result.trials, 3);
  Restart();
  options_.tuner.worker_program = folder_ / "absent";
  const Choice choice = Must(Serve("softmax --shape 4x16x200 --beta 2")).choice;
  EXPECT_EQ(choice.origin, Origin::kTuned);
  EXPECT_EQ(choice.config, tuned.result.config.ToString());
  EXPECT_EQ(choice.entry_id, tuned.entry_id);
}

TEST_F(ServingTest, SeesAnotherEnginesTuning) {
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kDefault);
  Must(Must(Engine::Open(options_))->Tune(Parse(kSoftmax), "cpu", {.budget = {.trials = 1}}));
  EXPECT_TRUE(Eventually([&] { return OriginOf(kSoftmax) == Origin::kTuned; }));
}

TEST_F(ServingTest, WhatTheFirstReleaseStoredForThisHardwareServes) {
  const std::string config = Plant(kSoftmax, {.by_first_release = true});
  EXPECT_EQ(Must(Serve(kSoftmax)).choice.config, config);
  EXPECT_EQ(Must(engine().cache().List({.filter = {.device = "cpu"}})).entries.size(), 1);

  db::Subject released = SubjectOf(Parse(kSoftmax), InfoOf("cpu"));
  released.key.model = InfoOf("cpu").ReleasedModel();
  Must(store().SetPin(released, config));
  EXPECT_EQ(Tune(kSoftmax).pinned_config, config);
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kPinned);
  Must(engine().cache().Unpin(Ref(kSoftmax)));
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kTuned);
}

TEST_F(ServingTest, ForcedStaleAndImportedConfigsPassAWorkerOnce) {
  const Request forced = {.device = "cpu", .config = OtherConfig("softmax --shape 8x300")};
  Plant("softmax --shape 8x400", {.driver = "an older one"});
  Plant("softmax --shape 8x500", {.ran_here = false});
  EXPECT_EQ(Must(engine().Explain(Parse("softmax --shape 8x500"), kOnCpu)).origin, Origin::kTuned);
  EXPECT_EQ(TrialsOf("softmax --shape 8x500", Purpose::kCheck).size(), 0);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(Must(Serve("softmax --shape 8x300", forced)).choice.origin, Origin::kForced);
    EXPECT_EQ(OriginOf("softmax --shape 8x400"), Origin::kStale);
    EXPECT_EQ(OriginOf("softmax --shape 8x500"), Origin::kTuned);
    Restart();
  }
  for (const int width : {300, 400, 500}) {
    EXPECT_EQ(TrialsOf(absl::StrCat("softmax --shape 8x", width), Purpose::kCheck).size(), 1);
  }
}

TEST_F(ServingTest, AConfigThatFailsInTheWorkerNeverServes) {
  for (const int crash : {0, 1}) {
    const std::string problem = absl::StrCat("softmax --shape ", 5 + crash, "x77");
    const std::string config = absl::StrCat("wrong:crash=", crash);
    Plant(problem, {.config = config, .ran_here = false});
    EXPECT_EQ(OriginOf(problem), Origin::kDefault);
    EXPECT_TRUE(Fails(Serve(problem, {.config = config}), kFailedPrecondition, config + " failed"));
    EXPECT_TRUE(Fails(engine().cache().Pin(Ref(problem), ""), kFailedPrecondition, config));
    const std::vector<db::Trial> checks = TrialsOf(problem, Purpose::kCheck);
    ASSERT_EQ(checks.size(), 1);
    EXPECT_EQ(checks[0].outcome, crash ? db::Outcome::kCrashed : db::Outcome::kWrong);
  }
  options_.read_only = true;
  Plant("softmax --shape 9x77", {.config = "wrong:crash=0", .ran_here = false});
  Restart();
  EXPECT_EQ(OriginOf("softmax --shape 9x77"), Origin::kDefault);
}

TEST_F(ServingTest, AConfigThatBenchFindsWrongStopsServing) {
  for (const bool read_only : {false, true}) {
    const std::string problem = absl::StrCat("softmax --shape ", read_only ? 500 : 5, "x77");
    Plant(problem, {.config = "wrong:crash=0"});
    Restart();
    options_.read_only = read_only;
    EXPECT_EQ(Must(engine().Explain(Parse(problem), kOnCpu)).origin, Origin::kTuned);
    EXPECT_TRUE(Fails(engine().Bench(Parse(problem), kOnCpu), kFailedPrecondition, "wrong result"));
    EXPECT_EQ(OriginOf(problem), Origin::kDefault);
  }
}

TEST_F(ServingTest, NothingUnvettedRunsWhenNoWorkerCanStart) {
  options_.tuner.worker_program = folder_ / "absent";
  Plant(kSoftmax, {.ran_here = false});
  EXPECT_FALSE(Serve(kSoftmax).ok());
  EXPECT_TRUE(TrialsOf(kSoftmax, Purpose::kCheck).empty());
}

TEST_F(ServingTest, TuneNowAnswersTuned) {
  const Served served =
      Must(Serve("softmax --shape 2x3", {.device = "cpu", .tune = TuneMode::kNow}));
  EXPECT_EQ(served.choice.origin, Origin::kTuned);
  EXPECT_TRUE(Must(engine().jobs().List()).empty());
}

TEST_F(ServingTest, AutoTakesTheFastestOnlyIfAllAreTuned) {
  const std::vector<DeviceInfo> devices = engine().devices();
  if (devices.size() < 2 || std::ranges::any_of(devices, &DeviceInfo::is_gpu)) {
    GTEST_SKIP() << "needs a second device and no GPU";
  }
  const Problem problem = Parse(kSoftmax);
  const auto config_on = [&](const DeviceInfo& device) {
    return DefaultConfig(problem, device).ToString();
  };
  for (size_t i = 1; i < devices.size(); ++i) {
    Plant(kSoftmax,
          {.config = config_on(devices[i]), .kernel_us = 1.0 * i, .device = devices[i].id});
  }
  EXPECT_EQ(Must(engine().Explain(problem, {})).device, "cpu");
  EXPECT_EQ(Must(engine().Explain(problem, {.config = config_on(devices[1])})).device,
            devices[1].id);
  Plant(kSoftmax, {.kernel_us = 100});
  EXPECT_EQ(Must(engine().Explain(problem, {})).device, devices[1].id);
  EXPECT_TRUE(Fails(engine().Explain(problem, {.device = "gpu"}), kNotFound, "no device is a GPU"));
}

TEST_F(ServingTest, RefusesBadRequestsByName) {
  options_.limits.tensor_bytes = 1 << 20;
  const auto never = [](int64_t) -> std::byte* { throw std::runtime_error("allocated"); };
  EXPECT_TRUE(Fails(Serve(kSoftmax, {.device = "tpu"}), kNotFound,
                    "unknown device 'tpu'; the devices are cpu"));
  EXPECT_TRUE(Fails(Serve(kSoftmax, {.config = "rows:unroll=999"}), kInvalidArgument, "unroll"));
  EXPECT_TRUE(Fails(engine().Execute(Parse(kSoftmax), kOnCpu, {}, never), kInvalidArgument,
                    "0 were given"));
  EXPECT_TRUE(Fails(engine().Execute(Parse(kSoftmax), kOnCpu, {Bytes(3)}, never), kInvalidArgument,
                    "3 bytes"));

  const Problem outer = Parse("matmul --shape 1000x1000x1");
  const char* limit = "the result takes 4000000 bytes, and the limit on tensor bytes is 1048576";
  EXPECT_TRUE(Fails(engine().Execute(outer, kOnCpu, {Bytes(4000), Bytes(4000)}, never),
                    kResourceExhausted, limit));
  EXPECT_TRUE(Fails(engine().Bench(outer, kOnCpu), kResourceExhausted, limit));
  EXPECT_TRUE(Fails(engine().Tune(outer, "cpu", {}), kResourceExhausted, limit));
  EXPECT_TRUE(Must(engine().cache().Misses({})).misses.empty());
}

TEST_F(ServingTest, BenchTimesWhatWouldServe) {
  const std::string config = Plant(kSoftmax, {});
  const Served served = Must(engine().Bench(Parse(kSoftmax), kOnCpu));
  EXPECT_EQ(served.choice.config, config);
  EXPECT_GT(served.kernel_us, 0);
}

TEST_F(ServingTest, ListsAndSamplesValidConfigs) {
  const Problem problem = Parse("softmax --shape 64x20");
  const ConfigList sample = Must(engine().Configs(problem, "cpu", {.sample = 2}));
  EXPECT_EQ(std::set(sample.configs.begin(), sample.configs.end()).size(),
            2 * FamiliesFor(problem, InfoOf("cpu")).size());
  for (const std::string& config : sample.configs) {
    EXPECT_EQ(Must(engine().Explain(problem, {.config = config})).config, config);
  }
  const ConfigList first = Must(engine().Configs(problem, "cpu", {.limit = 5}));
  EXPECT_EQ(first.configs.size(), 5);
  EXPECT_EQ(first.total, sample.total);
  EXPECT_TRUE(Fails(engine().Configs(problem, "cpu", {.families = {"packed"}}), kInvalidArgument,
                    "packed"));
}

TEST_F(ServingTest, AReadOnlyEngineServesAndWritesNothing) {
  Plant(kSoftmax, {.ran_here = false});
  Restart();
  options_.read_only = true;
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kTuned);
  EXPECT_FALSE(Must(Serve("matmul --shape 3x3x3", {.device = "cpu"})).tuning_queued);
  EXPECT_TRUE(Fails(engine().Tune(Parse(kSoftmax), "cpu", {}), kFailedPrecondition, "read-only"));
  EXPECT_TRUE(Fails(engine().cache().Delete(Ref(kSoftmax)), kFailedPrecondition, "read-only"));
  EXPECT_TRUE(Must(engine().cache().Misses({})).misses.empty());
  EXPECT_TRUE(TrialsOf(kSoftmax, Purpose::kCheck).empty());
}

TEST_F(ServingTest, ManyThreadsGetRightAnswersWhileTheCacheChanges) {
  options_.limits.plans = 3;
  Plant(kSoftmax, {});
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 60; ++i) {
        EXPECT_EQ(Serve(absl::StrCat("softmax --shape ", 62 + (i + t) % 5, "x200")).status(),
                  absl::OkStatus());
      }
    });
  }
  for (int i = 0; i < 10; ++i) {
    Must(engine().cache().Pin(Ref(kSoftmax), ""));
    Must(engine().cache().Unpin(Ref(kSoftmax)));
  }
}

TEST_F(ServingTest, ShutdownEndsTuningButNotServing) {
  const TuneOptions options = {.budget = {.effort = Effort::kExhaustive},
                               .progress = [&](const TuneProgress&) { engine().Shutdown(); }};
  EXPECT_TRUE(Fails(engine().Tune(Parse(kSoftmax), "cpu", options), kUnavailable, "shutting down"));
  Must(Serve(kSoftmax));
}

TEST(LruCacheTest, KeepsTheMostRecentlyUsedAndNoError) {
  LruCache<int> memo(2);
  int made = 0;
  const auto make = [&] { return std::make_shared<int>(++made); };
  const std::shared_ptr<int> a = Must(memo.Get("a", make));
  for (const char* key : {"b", "a", "c"}) Must(memo.Get(key, make));
  EXPECT_EQ(memo.Find("a"), a);
  EXPECT_EQ(memo.Find("b"), nullptr);
  EXPECT_FALSE(memo.Get("d", [] { return absl::InternalError("no"); }).ok());
  EXPECT_EQ(*Must(memo.Get("d", make)), 4);
}

TEST(LruCacheTest, ASlowValueBlocksOnlyItsOwnKey) {
  LruCache<int> memo(4);
  std::promise<void> started, release;
  auto slow = std::async(std::launch::async, [&] {
    return memo.Get("slow", [&] {
      started.set_value();
      release.get_future().wait();
      return std::make_shared<int>(1);
    });
  });
  started.get_future().wait();
  const auto two = [] { return std::make_shared<int>(2); };
  auto same = std::async(std::launch::async, [&] { return memo.Get("slow", two); });
  EXPECT_EQ(*Must(memo.Get("quick", two)), 2);
  release.set_value();
  EXPECT_EQ(Must(same.get()), Must(slow.get()));
}

}  // namespace
}  // namespace hone
