#include "db/job_queue.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "absl/time/clock.h"
#include "tests/db/samples.h"

namespace hone::db {
namespace {

NewJob Work(const std::string& name, int64_t requests = 1) {
  return {.signature = name,
          .label = name,
          .tasks = {{.problem = name, .model = "card"}, {.problem = "second", .model = "card"}},
          .requests = requests,
          .asked_at = absl::Now()};
}

bool Any(const Job&) { return true; }

class JobQueueTest : public testing::Test {
 protected:
  std::string Labels() {
    return absl::StrJoin(Must(queue_.List(100)), " ",
                         [](std::string* out, const Job& job) { *out += job.label; });
  }

  ScratchFolder folder_;
  std::unique_ptr<Store> store_ = Must(Store::Open(folder_ / "cache.db"));
  JobQueue queue_{*store_};
};

TEST_F(JobQueueTest, SweepsComeFirstThenTheMostRequested) {
  Must(queue_.AddBackground({Work("rare"), Work("common", 2), Work("rising")}, 10));
  Must(queue_.AddBackground({Work("rising", 5)}, 10));
  Must(queue_.AddSweep(Work("first"), 10));
  EXPECT_EQ(Must(queue_.AddSweep(Work("later"), 10)), Must(queue_.AddSweep(Work("later"), 10)));
  EXPECT_EQ(Labels(), "first later rising common rare");
  EXPECT_EQ(Must(queue_.ClaimNext(Any))->job.label, "first");
}

TEST_F(JobQueueTest, IsBounded) {
  Must(queue_.AddBackground({Work("a", 3), Work("b", 1), Work("c", 2)}, 2));
  Must(queue_.AddSweep(Work("sweep"), 1));
  EXPECT_TRUE(Fails(queue_.AddSweep(Work("more"), 1), kResourceExhausted, "1 queued jobs"));
  EXPECT_EQ(Labels(), "sweep a c");
}

TEST_F(JobQueueTest, FinishedBackgroundWorkIsNotQueuedAgainAtOnce) {
  NewJob done = Work("done"), failed = Work("failed");
  Must(queue_.AddBackground({done, failed}, 10));
  Must(queue_.Finish(1, JobState::kDone));
  Must(queue_.Finish(2, JobState::kFailed));
  Must(queue_.AddBackground({done, failed}, 10));
  EXPECT_EQ(Must(queue_.List(10)).size(), 2);
  done.asked_at = failed.asked_at = absl::Now() + absl::Minutes(1);
  Must(queue_.AddBackground({done, failed}, 10));
  EXPECT_EQ(Labels(), "done failed done");
}

TEST_F(JobQueueTest, EachJobIsClaimedOnce) {
  for (int i = 0; i < 30; ++i) Must(queue_.AddSweep(Work(std::to_string(i)), 100));
  std::atomic<int> runs = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      const auto store = Must(Store::Open(folder_ / "cache.db"));
      JobQueue queue(*store);
      while (const auto claim = Must(queue.ClaimNext(Any))) {
        ++runs;
        Must(queue.Finish(claim->job.id, JobState::kDone));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(runs, 30);
}

TEST_F(JobQueueTest, ADeadOwnersJobIsFreeAgainWithItsProgress) {
  const int64_t id = Must(queue_.AddSweep(Work("sweep"), 10));
  Must(queue_.SaveTask(id, 0, {.state = TaskState::kTuned, .config = "f:a=1"}));
  std::optional<ClaimedJob> claim = Must(queue_.ClaimNext(Any));
  const pid_t owner = fork();
  while (owner == 0) pause();
  claim.reset();  // the child now holds the only copy of the lock
  EXPECT_EQ(Must(queue_.Get(id)).state, JobState::kRunning);
  EXPECT_FALSE(Must(queue_.ClaimNext(Any)));

  kill(owner, SIGKILL);
  waitpid(owner, nullptr, 0);
  EXPECT_EQ(Must(queue_.Get(id)).state, JobState::kQueued);
  EXPECT_EQ(Must(queue_.ClaimNext(Any)).value().job.tasks_done, 1);
  EXPECT_EQ(Must(queue_.Tasks(id))[0].config, "f:a=1");
  EXPECT_EQ(Must(queue_.Tasks(id))[1].state, TaskState::kPending);
}

TEST_F(JobQueueTest, ACancelledJobStaysCancelled) {
  const int64_t id = Must(queue_.AddSweep(Work("sweep"), 10));
  Must(queue_.Finish(id, JobState::kCancelled));
  Must(queue_.Finish(id, JobState::kDone));
  EXPECT_EQ(Must(queue_.Get(id)).state, JobState::kCancelled);
  EXPECT_FALSE(Must(queue_.ClaimNext(Any)));
  EXPECT_TRUE(Fails(queue_.Get(99), kNotFound, "no job 99"));
}

}  // namespace
}  // namespace hone::db
