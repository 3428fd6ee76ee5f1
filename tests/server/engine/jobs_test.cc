#include <set>

#include "absl/strings/str_cat.h"
#include "db/job_queue.h"
#include "tests/server/engine/fixture.h"

namespace hone {
namespace {

using db::JobState;
using db::TaskState;

constexpr char kFile[] =
    "op,shape,name\nsoftmax,8x200,first\nmatmul,16x16x16,second\nsoftmax,0x4,empty\nsoftmax,"
    "2x4x200,same as first\n";

class JobsTest : public EngineTest {
 protected:
  static SweepRequest Sweep(std::string text, int trials = 2) {
    return {.text = std::move(text),
            .file_name = "s.csv",
            .device = "cpu",
            .budget = {.effort = Effort::kRapid, .trials = trials}};
  }
  static SweepRequest Endless() {
    SweepRequest request = Sweep("op,shape\nmatmul,200x200x200\n", 100'000);
    request.budget.search = "random";
    return request;
  }

  Jobs& jobs() { return engine().jobs(); }
  JobDetails Finish(int64_t id) { return Must(jobs().Watch(id, {}, {})); }
  size_t Trials(absl::string_view problem) {
    return TrialsOf(problem, db::Purpose::kSearch).size();
  }

  static std::vector<TaskState> States(const std::vector<db::Task>& tasks) {
    std::vector<TaskState> states;
    for (const db::Task& task : tasks) states.push_back(task.state);
    return states;
  }
};

TEST_F(JobsTest, ASweepTunesEachEntryOnceAndIsSkippedNextTime) {
  using enum TaskState;
  EXPECT_EQ(States(Must(jobs().Check(Sweep(kFile)))),
            (std::vector{kPending, kPending, kEmpty, kPending}));
  double fraction = 0;
  const auto never_back = [&](const JobDetails& news) {
    EXPECT_GE(news.job.progress.fraction, std::exchange(fraction, news.job.progress.fraction));
  };
  const JobDetails first = Must(jobs().Watch(Must(jobs().Sweep(Sweep(kFile))), never_back, {}));
  EXPECT_EQ(fraction, 1);
  EXPECT_EQ(first.job.state, JobState::kDone);
  EXPECT_EQ(first.job.tasks_done, 4);
  EXPECT_EQ(States(first.tasks), (std::vector{kTuned, kTuned, kEmpty, kAlreadyTuned}));
  EXPECT_EQ(first.tasks[1].name, "second");
  EXPECT_EQ(first.tasks[1].trials, 2);
  EXPECT_EQ(first.tasks[1].config,
            Must(engine().Explain(Parse(first.tasks[1].problem), {first.tasks[1].device})).config);
  EXPECT_EQ(OriginOf("matmul --shape 16x16x16"), Origin::kTuned);
  EXPECT_EQ(Must(store().Peaks()).size(), 1);

  const std::vector done = {kAlreadyTuned, kAlreadyTuned, kEmpty, kAlreadyTuned};
  EXPECT_EQ(States(Finish(Must(jobs().Sweep(Sweep(kFile)))).tasks), done);
  EXPECT_EQ(States(Must(jobs().Check(Sweep(kFile)))), done);
  EXPECT_EQ(Trials("softmax --shape 8x200"), 2);
  EXPECT_TRUE(Fails(jobs().Cancel(first.job.id), kFailedPrecondition, "finished already"));
}

TEST_F(JobsTest, CheckCountsAStaleRowAsUntuned) {
  Plant("softmax --shape 8x200", {.driver = "older"});
  EXPECT_EQ(Must(jobs().Check(Sweep(kFile)))[0].state, TaskState::kPending);
}

TEST_F(JobsTest, AFileIsCheckedWholeBeforeAnyWork) {
  const std::string good = "op,shape,device\nsoftmax,8x8\n";
  EXPECT_TRUE(Fails(jobs().Sweep(Sweep(good + "softmax,8y8")), kInvalidArgument,
                    "s.csv: line 3, column 2"));
  EXPECT_TRUE(Fails(jobs().Sweep(Sweep(good + "softmax,8x8,tpu")), kNotFound,
                    "line 3: unknown device 'tpu'"));
  EXPECT_TRUE(
      Fails(jobs().Sweep(Sweep(good + "softmax,9999999x9999999")), kResourceExhausted, "line 3"));
  SweepRequest one_family = Sweep(kFile);
  one_family.budget.families = {"rows"};
  EXPECT_TRUE(Fails(jobs().Sweep(one_family), kInvalidArgument, "line 3: family 'rows'"));
  EXPECT_TRUE(Must(jobs().List()).empty());
}

TEST_F(JobsTest, AnEmptyShardIsDone) {
  SweepRequest request = Sweep(kFile);
  request.shard = 8;
  request.shards = 9;
  const JobDetails details = Finish(Must(jobs().Sweep(request)));
  EXPECT_EQ(details.job.state, JobState::kDone);
  EXPECT_TRUE(details.tasks.empty());
}

TEST_F(JobsTest, RowsThatCannotBeTunedFailTheJobWithTheirReason) {
  options_.tuner.worker_program = folder_ / "absent";
  const JobDetails details = Finish(Must(jobs().Sweep(Sweep(kFile))));
  EXPECT_EQ(details.job.state, JobState::kFailed);
  EXPECT_TRUE(absl::StrContains(details.job.error, "3 of 4 problems failed")) << details.job.error;
  EXPECT_TRUE(absl::StrContains(details.tasks[1].error, "absent")) << details.tasks[1].error;
}

TEST_F(JobsTest, AnotherEngineCanCancelARunningJob) {
  const int64_t id = Must(jobs().Sweep(Endless()));
  EXPECT_EQ(Must(jobs().Sweep(Endless())), id);
  ASSERT_TRUE(Eventually([&] { return Trials("matmul --shape 200x200x200") > 0; }));
  const auto other = Must(Engine::Open(options_));
  EXPECT_EQ(Must(other->jobs().Get(id)).job.state, JobState::kRunning);
  Must(other->jobs().Cancel(id));
  other->Shutdown();
  EXPECT_EQ(Finish(id).job.state, JobState::kCancelled);
  // The device is free for the next job.
  EXPECT_EQ(Finish(Must(jobs().Sweep(Sweep("op,shape\nsoftmax,4x4")))).job.state, JobState::kDone);
}

TEST_F(JobsTest, TheNextEngineResumesAJobAndRepeatsNoTrial) {
  constexpr char kProblem[] = "matmul --shape 200x200x200";
  const int64_t id = Must(jobs().Sweep(Sweep("op,shape\nmatmul,200x200x200\n", 30)));
  ASSERT_TRUE(Eventually([&] { return Trials(kProblem) >= 2; }));
  Restart();
  EXPECT_EQ(Must(db::JobQueue(store()).Get(id)).state, JobState::kQueued);
  const JobDetails details = Finish(id);
  EXPECT_EQ(details.job.state, JobState::kDone);
  EXPECT_LE(details.tasks[0].trials, 28);
  std::set<std::string> configs;
  for (const db::Trial& trial : TrialsOf(kProblem, db::Purpose::kSearch))
    EXPECT_TRUE(configs.insert(trial.config).second);
  EXPECT_EQ(configs.size(), 30);
}

TEST_F(JobsTest, AShortLivedEngineQueuesNothingAndLeavesOtherJobsAlone) {
  const int64_t left = Must(jobs().Sweep(Endless()));
  Restart();
  options_.long_lived = false;
  EXPECT_FALSE(Must(Serve("softmax --shape 5x5", {.device = "cpu"})).tuning_queued);
  EXPECT_EQ(Finish(Must(jobs().Sweep(Sweep("op,shape\nsoftmax,4x4")))).job.state, JobState::kDone);
  EXPECT_EQ(Must(jobs().Get(left)).job.state, JobState::kQueued);
  EXPECT_EQ(Must(jobs().List()).size(), 2);
  Restart();
  EXPECT_EQ(Must(engine().cache().Misses({})).misses.size(), 1);
}

TEST_F(JobsTest, MissesWaitForASweepMostUsedFirst) {
  Must(jobs().Sweep(Endless()));
  for (const int rows : {1, 2, 2, 3, 2, 3}) {
    EXPECT_TRUE(
        Must(Serve(absl::StrCat("softmax --shape ", rows, "x3"), {.device = "cpu"})).tuning_queued);
  }
  std::vector<std::string> labels;
  for (const db::Job& job : Must(jobs().List())) labels.push_back(job.label);
  EXPECT_EQ(labels, (std::vector<std::string>{"s.csv", "softmax --shape 2x3", "softmax --shape 3x3",
                                              "softmax --shape 1x3"}));
}

TEST_F(JobsTest, ManyRequestsMakeOneJobThatEndsWhileTheyKeepComing) {
  ASSERT_TRUE(Eventually([&] {
    return Must(Serve("softmax --shape 2x3", {.device = "cpu"})).choice.origin == Origin::kTuned;
  }));
  const std::vector<db::Job> all = Must(jobs().List());
  ASSERT_EQ(all.size(), 1);
  EXPECT_EQ(all[0].kind, db::JobKind::kBackground);
  EXPECT_EQ(Finish(all[0].id).job.state, JobState::kDone);
  for (const db::Trial& trial : TrialsOf("softmax --shape 2x3", db::Purpose::kSearch))
    EXPECT_EQ(trial.outcome, db::Outcome::kOk);
}

}  // namespace
}  // namespace hone
