#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "db/job_queue.h"
#include "kernels/core/catalog.h"
#include "server/engine/report/markup.h"
#include "server/engine/report/report.h"
#include "tests/server/engine/fixture.h"
#include "tuner/cache_keys.h"

namespace hone {
namespace {

class CacheTest : public EngineTest {
 protected:
  Cache& cache() { return engine().cache(); }

  std::string Listed(const CacheQuery& query = {}) {
    return absl::StrJoin(Must(cache().List(query)).entries, "; ",
                         [](std::string* out, const CacheEntry& entry) {
                           *out += absl::StrReplaceAll(entry.problem, {{" --shape", ""}});
                         });
  }

  std::string Exported() {
    std::string text;
    Must(cache().Export({}, "", ExportFormat::kHone, [&](absl::string_view piece) {
      absl::StrAppend(&text, piece);
      return absl::OkStatus();
    }));
    return text;
  }

  // The same work, as if it had been done on other hardware.
  std::string ExportedAs(const std::string& name) {
    return absl::StrReplaceAll(Exported(), {{InfoOf("cpu").name, name}});
  }
};

TEST_F(CacheTest, QueriesByDeviceOperatorDtypeAndShape) {
  for (const char* problem :
       {kSoftmax, "softmax --shape 64x200 --dtype f16", "softmax --shape 64x900",
        "softmax --shape 4x16x200 --axis 1", "matmul --shape 4x16x200"}) {
    Plant(problem, {});
  }
  EXPECT_EQ(Listed({.filter = {.op = "matmul"}}), "matmul 4x16x200");
  EXPECT_EQ(Listed({.filter = {.device = "cpu", .dtype = "f16"}}), "softmax 64x200 --dtype f16");
  EXPECT_EQ(Listed({.filter = {.dtype = "f32"}, .shape = "4x16x200"}),
            "softmax 64x200; matmul 4x16x200; softmax 4x16x200 --axis 1");
  EXPECT_EQ(Listed({.shape = "64x800"}), "");
  EXPECT_EQ(
      Listed({.filter = {.dtype = "f32"}, .shape = "64x800", .nearest = true, .page_size = 2}),
      "softmax 64x900; softmax 64x200");
  for (const auto& [shape, count] : {std::pair("", 5), std::pair("4x16x200", 4)}) {
    CacheQuery query = {.shape = shape, .page_size = 1};
    int pages = 1;
    while (!(query.page_token = Must(cache().List(query)).next_page_token).empty()) ++pages;
    EXPECT_EQ(pages, count);
  }
  EXPECT_TRUE(Fails(cache().List({.filter = {.op = "conv"}}), kInvalidArgument, "conv"));
  EXPECT_TRUE(Fails(cache().List({.filter = {.device = "tpu9"}}), kNotFound, "tpu9"));
  EXPECT_TRUE(Fails(cache().List({.shape = "4y"}), kInvalidArgument, "4y"));
}

TEST_F(CacheTest, ShowsTrialsByIdOrProblem) {
  const Tuned tuned = Tune(kSoftmax);
  const EntryDetails details = Must(cache().Show({.id = tuned.entry_id.substr(0, 6)}));
  EXPECT_EQ(details.entry.config, tuned.result.config.ToString());
  EXPECT_EQ(details.entry.kernel_us, tuned.result.kernel_us);
  EXPECT_EQ(details.entry.device, "cpu");
  EXPECT_FALSE(details.entry.stale);
  EXPECT_EQ(details.trials.size(), 3);
  EXPECT_EQ(Must(cache().Show({.problem = Parse(kSoftmax)})).entry.id, tuned.entry_id);
  EXPECT_TRUE(Fails(cache().Show(Ref("softmax --shape 9")), kNotFound,
                    "no entry for softmax --shape 9 on cpu"));
  EXPECT_TRUE(Fails(cache().Emit(Ref(kSoftmax)), kInvalidArgument, "OpenCL"));
}

TEST_F(CacheTest, EmitsTheSourceAndLaunchesOfAnOpenClWinner) {
  if (engine().devices().size() < 2) GTEST_SKIP() << "needs an OpenCL device";
  const Tuned tuned = Must(engine().Tune(Parse("softmax --shape 4x10"), "opencl:0",
                                         {.budget = {.trials = 2, .families = {"serial"}}}));
  const EntryRef ref = {.id = tuned.entry_id};
  const auto expect_emitted = [&](const Config& config) {
    const SourceFiles files = Must(cache().Emit(ref));
    ASSERT_EQ(files.size(), 2);
    const auto launch = nlohmann::json::parse(files.at("launch.json"));
    EXPECT_EQ(launch["config"], config.ToString());
    EXPECT_EQ(launch["source"], "kernel.cl");
    ASSERT_FALSE(launch["launches"].empty());
    for (const auto& step : launch["launches"]) {
      EXPECT_TRUE(absl::StrContains(files.at("kernel.cl"), step["kernel"].get<std::string>()));
    }
  };
  expect_emitted(tuned.result.config);

  // The default, of another family, may have won.
  EXPECT_EQ(tuned.result.best_searched.family(), "serial");
  Must(cache().Pin(ref, tuned.result.best_searched.ToString()));
  expect_emitted(tuned.result.best_searched);
}

TEST_F(CacheTest, APinOutlastsTuningUntilItIsRemoved) {
  const std::string config = OtherConfig(kSoftmax);
  EXPECT_TRUE(Fails(cache().Pin(Ref(kSoftmax), "rows:unroll=999"), kInvalidArgument, "unroll"));
  EXPECT_TRUE(Must(cache().Pin(Ref(kSoftmax), config)).pinned);
  EXPECT_EQ(TrialsOf(kSoftmax, db::Purpose::kCheck).size(), 1);
  EXPECT_EQ(Tune(kSoftmax).pinned_config, config);
  const Choice choice = Must(Serve(kSoftmax)).choice;
  EXPECT_EQ(choice.origin, Origin::kPinned);
  EXPECT_EQ(choice.config, config);
  EXPECT_FALSE(Must(cache().Unpin(Ref(kSoftmax))).pinned);
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kTuned);
  Must(cache().Delete(Ref(kSoftmax)));
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kDefault);
}

TEST_F(CacheTest, PrunesWhatIsAskedButNeverAPin) {
  Plant("softmax --shape 1x200", {});
  Must(cache().Import({{"far.json", ExportedAs("Far CPU")}}, false));
  Plant("softmax --shape 2x200", {.driver = "older"});
  Plant("softmax --shape 3x200", {.driver = "older"});
  Must(cache().Pin(Ref("softmax --shape 3x200"), ""));
  Must(store().Record(SubjectOf(Parse(kSoftmax), InfoOf("cpu")), {.config = "rows:a=1"}));

  EXPECT_TRUE(Must(cache().Show(Ref("softmax --shape 2x200"))).entry.stale);
  EXPECT_EQ(Must(cache().Prune({.older_than = absl::Hours(1), .dry_run = true})), 0);
  EXPECT_EQ(Must(cache().Prune({.older_than = absl::ZeroDuration(), .dry_run = true})), 3);
  EXPECT_EQ(Must(cache().Prune({})), 1);
  EXPECT_EQ(Must(cache().Prune({.unfinished = true})), 1);
  EXPECT_EQ(Listed({.filter = {.device = "far cpu"}}), "softmax 1x200");
  EXPECT_EQ(Must(cache().Prune({.other_devices = true})), 1);
  EXPECT_EQ(Listed(), "softmax 1x200; softmax 3x200");
}

TEST_F(CacheTest, MissesMakeASweepFileOfWhatIsStillUntuned) {
  for (const char* problem :
       {kSoftmax, "matmul --shape 3x4x5 --activation linear:2,1", "softmax --shape 0x3",
        "matmul --shape 3x4x5 --activation linear:3,1"}) {
    Must(Serve(problem));
  }
  const std::string file = Must(cache().Misses({})).sweep_file;
  EXPECT_EQ(file,
            "op,shape,activation,device,name\n"
            "matmul,3x4x5,\"linear:2,1\",cpu,2 requests\n"
            "softmax,64x200,,cpu,1 request\n");
  EXPECT_EQ(Must(engine().jobs().Check({.text = file})).size(), 2);
  Plant(kSoftmax, {});
  EXPECT_EQ(Must(cache().Misses({})).misses.size(), 1);
  EXPECT_EQ(Must(cache().Misses({}, true)).misses.size(), 2);
  EXPECT_EQ(Must(cache().ClearMisses()), 2);
}

TEST_F(CacheTest, PruningSparesWhatIsBeingTunedOrWillBeResumed) {
  int64_t pruned = 0;
  const auto prune = [&](const TuneProgress&) {
    pruned += Must(cache().Prune({.unfinished = true}));
  };
  Must(engine().Tune(Parse(kSoftmax), "cpu", {.budget = {.trials = 3}, .progress = prune}));
  EXPECT_EQ(pruned, 0);
  EXPECT_EQ(TrialsOf(kSoftmax, db::Purpose::kSearch).size(), 3);

  db::Subject elsewhere = SubjectOf(Parse(kSoftmax), InfoOf("cpu"));
  elsewhere.key.model = "hardware of another daemon";
  Must(store().Record(elsewhere, {.config = "rows:a=1"}));
  const int64_t job = Must(db::JobQueue(store()).AddSweep(
      {.tasks = {{.problem = kSoftmax, .model = elsewhere.key.model}}}, 1));
  EXPECT_EQ(Must(cache().Prune({.unfinished = true})), 0);
  Must(engine().jobs().Cancel(job));
  EXPECT_EQ(Must(cache().Prune({.unfinished = true})), 1);
}

TEST_F(CacheTest, AWinnerOrAPinThatFailedHereIsNotTuned) {
  constexpr char kProblem[] = "softmax --shape 8x77";
  const auto checked = [&] {
    return Must(engine().jobs().Check({.text = "op,shape\nsoftmax,8x77", .device = "cpu"})).at(0);
  };
  Plant(kProblem, {.config = "wrong:crash=0", .ran_here = false});
  EXPECT_EQ(checked().state, db::TaskState::kAlreadyTuned);
  EXPECT_EQ(OriginOf(kProblem), Origin::kDefault);
  for (const bool pinned : {false, true}) {
    if (pinned) Must(store().SetPin(SubjectOf(Parse(kProblem), InfoOf("cpu")), "wrong:crash=0"));
    EXPECT_EQ(checked().state, db::TaskState::kPending);
    EXPECT_TRUE(absl::StrContains(checked().error, "wrong:crash=0 failed"));
    EXPECT_EQ(Must(cache().Misses({})).misses.size(), 1);
  }
  const Tuned tuned = Tune(kProblem);
  EXPECT_EQ(checked().config, tuned.result.config.ToString());
  EXPECT_TRUE(Must(cache().Misses({})).misses.empty());
}

TEST_F(CacheTest, AReadOnlyCacheCanTryAnImport) {
  Plant(kSoftmax, {});
  const std::string own = Exported(), far = ExportedAs("Far CPU");
  Restart();
  options_.read_only = true;
  const db::ImportCounts counts = Must(cache().Import({{"own", own}, {"far", far}}, true));
  EXPECT_EQ(counts.entries, 2);
  EXPECT_EQ(counts.new_entries, 1);
  EXPECT_EQ(counts.new_verdicts, 1);
  EXPECT_TRUE(Fails(cache().Import({{"far", far}}, false), kFailedPrecondition, "read-only"));
}

TEST_F(CacheTest, TheKeysOfAReleasedExportAreStillThoseOfItsProblems) {
  const std::string file = FileText(HONE_RELEASED "/export-1.json");
  EXPECT_EQ(Must(cache().Import({{"export-1.json", file}}, false)).new_entries, 3);
}

TEST_F(CacheTest, AnImportServesAfterItIsVerified) {
  const Tuned tuned = Tune(kSoftmax);
  const std::string file = Exported();
  EXPECT_TRUE(absl::StrContains(file, "bytes_per_second"));
  Must(cache().Delete(Ref(kSoftmax)));
  const std::string lying = absl::StrReplaceAll(file, {{"64x200", "64x201"}});
  EXPECT_TRUE(Fails(cache().Import({{"a.json", file}, {"b.json", lying}}, false), kInvalidArgument,
                    "b.json: entries[0]: its kind and sizes"));
  EXPECT_EQ(OriginOf(kSoftmax), Origin::kDefault);

  EXPECT_EQ(Must(cache().Import({{"a.json", file}}, false)).new_trials, 3);
  EXPECT_EQ(Must(Serve(kSoftmax)).choice.config, tuned.result.config.ToString());
  EXPECT_EQ(TrialsOf(kSoftmax, db::Purpose::kCheck).size(), 1);
  EXPECT_EQ(Exported(), file);
}

TEST_F(CacheTest, TheReportStandsAloneAndKeepsTextAsText) {
  EXPECT_TRUE(absl::StrContains(Must(cache().Report({})), "Nothing is tuned yet"));
  Tune(kSoftmax, 8);
  Must(cache().Import({{"far.json", ExportedAs("<script>'&")}}, false));
  const std::string html = Must(cache().Report({}));
  for (const char* part : {"<h2>&lt;script&gt;&#39;&amp;</h2>", "measured memory limit",
                           "<path class=best", "<figcaption>", "8 trials"}) {
    EXPECT_TRUE(absl::StrContains(html, part)) << part;
  }
  for (const char* part : {"<script", "http", "src=", "nan", "inf"})
    EXPECT_FALSE(absl::StrContains(html, part)) << part;
}

TEST_F(CacheTest, TheReportUsesOneMemoryLimitForADevice) {
  Plant("softmax --shape 1000x1000", {});
  Plant("matmul --shape 8x8x8 --dtype f16", {});
  Must(cache().Import({{"far.json", ExportedAs("Far CPU")}}, false));
  const CacheFilter far = {.device = "Far CPU"};
  const std::string model = Must(cache().List({.filter = far})).entries.at(0).device_model;
  Must(store().RecordPeak({model, "f32", 1e12, 1e12}));
  Must(store().RecordPeak({model, "f16", 2e12, 1e12}));
  // 8 MB in 10 microseconds.
  EXPECT_TRUE(absl::StrContains(Must(cache().Report(far)), "<span>40%</span>"));
}

TEST(ReportTest, ShowsSpeedupShareAndEffects) {
  ProblemReport problem = {
      .entry = {.problem = "p", .config = "f:a=2,b=1", .kernel_us = 100, .default_us = 250},
      .flops = 6e6,
      .bytes = 2e5,
      .peak = db::Peak{"m", "f32", 1e10, 1e11},
      .trials = {{.config = "f:a=1,b=1", .kernel_us = 250},
                 {.config = "f:a=4,b=1", .outcome = db::Outcome::kCrashed},
                 {.config = "f:a=2,b=1", .kernel_us = 100}}};
  const std::string html = RenderReport({.problems = {problem}});
  for (const char* part :
       {"<span>2.50×</span>", "<span>60%</span>", "60.0 GFLOP/s", "3 trials, 1 failed",
        "<figcaption>a<", ">40%</text>", "class='serving'><title>2: best 100 µs"}) {
    EXPECT_TRUE(absl::StrContains(html, part)) << part;
  }
  EXPECT_FALSE(absl::StrContains(html, "<figcaption>b<"));
  problem.bytes = 8e5;
  EXPECT_DOUBLE_EQ(problem.ShareOfLimit(), 0.8);
  EXPECT_EQ(report::Escape("<\x1b"), "&lt;\\u001b");
  problem.bytes = 1.06e6;
  EXPECT_TRUE(absl::StrContains(RenderReport({.problems = {problem}}), "<span>100%</span>"));

  // The default's line is at its own trial, whatever the final rounds measured.
  problem.entry.default_config = "f:a=1,b=1";
  const std::string chart = report::ProgressChart(problem);
  problem.entry.default_us = 50;
  EXPECT_EQ(report::ProgressChart(problem), chart);
  EXPECT_TRUE(absl::StrContains(chart, "default"));
}

}  // namespace
}  // namespace hone
