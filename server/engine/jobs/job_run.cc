#include "server/engine/jobs/job_run.h"

#include <spdlog/spdlog.h>

#include <map>
#include <set>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/utf8.h"
#include "base/words.h"
#include "db/connection.h"
#include "db/job_queue.h"
#include "kernels/core/catalog.h"
#include "kernels/core/problem_text.h"
#include "server/engine/cache/peaks.h"
#include "tuner/cache_keys.h"
#include "tuner/sweep/shard.h"

namespace hone {
namespace {

constexpr absl::Duration kCancelPoll = absl::Milliseconds(100);
constexpr absl::Duration kProgressInterval = absl::Milliseconds(250);
constexpr absl::Duration kEstimateAfter = absl::Seconds(1);

// A task made ready to tune.
struct Work {
  Problem problem;
  ManagedDevice* managed;
  Budget budget;
};

class JobRun {
 public:
  JobRun(EngineContext& context, const db::Job& job, const Cancelled& yield)
      : context_(context), queue_(*context.store), job_(job), yield_(yield) {}

  absl::Status Run() {
    HONE_ASSIGN_OR_RETURN(std::vector<db::Task> tasks, queue_.Tasks(job_.id));
    std::vector<double> costs;
    for (const db::Task& task : tasks) {
      costs.push_back(CostOf(task));
      (task.state == db::TaskState::kPending ? cost_ahead_ : cost_before_) += costs.back();
    }
    for (size_t i = 0; i < tasks.size(); ++i) {
      db::Task& task = tasks[i];
      if (task.state != db::TaskState::kPending) continue;
      if (Interrupted()) return absl::OkStatus();
      HONE_RETURN_IF_ERROR(Report(task, 0));
      const absl::Status tuned = Tune(task, costs[i]);
      if (!tuned.ok() && Interrupted()) return absl::OkStatus();
      if (db::IsPassingFault(tuned)) return tuned;
      if (!tuned.ok()) {
        task.state = db::TaskState::kFailed;
        task.error = ValidUtf8(tuned.message());
      }
      HONE_RETURN_IF_ERROR(queue_.SaveTask(job_.id, i, task));
      cost_done_ += costs[i];
    }
    // The cache may be read on another machine, whose report needs this one's limits.
    tuners_.clear();
    for (const auto& [managed, dtype] : swept_) EnsurePeak(context_, *managed, dtype).IgnoreError();
    return Finish(tasks);
  }

 private:
  absl::StatusOr<Work> Prepare(const db::Task& task) const {
    HONE_ASSIGN_OR_RETURN(Problem problem, ParseProblem(task.problem));
    ManagedDevice* const managed = context_.devices.WithModel(task.model, task.device);
    if (!managed) return NotFound("this machine has no ", task.model);
    const std::optional<Budget> whole = Budget::Parse(job_.budget);
    if (!whole) return InvalidArgument("unknown budget ", job_.budget);
    HONE_RETURN_IF_ERROR(context_.CheckSize(problem, *managed, EngineContext::Use::kMeasure));
    HONE_ASSIGN_OR_RETURN(Budget budget, BudgetFor(*whole, problem, managed->info()));
    return Work{std::move(problem), managed, std::move(budget)};
  }

  // The current winner's budget, if there is such a winner and it is not noisy.
  std::optional<Budget> BudgetSpent(const Work& work) const {
    const auto entry = context_.store->Find(work.managed->KeyOf(work.problem));
    const db::IsCurrent is_current = CurrentOn(work.managed->unprobed(), work.problem);
    const db::Verdict* winner = entry.ok() && *entry ? (*entry)->Winner(is_current) : nullptr;
    if (!winner || winner->noisy || !is_current(winner->config, winner->stamp)) return std::nullopt;
    return Budget::Parse(winner->budget);
  }

  // Rows that will be skipped must not count towards the time left.
  double CostOf(const db::Task& task) const {
    const absl::StatusOr<Work> work = Prepare(task);
    if (!work.ok() || task.state > db::TaskState::kTuned) return 0;
    if (task.state == db::TaskState::kPending) {
      if (const auto spent = BudgetSpent(*work); spent && spent->Covers(work->budget)) return 0;
    }
    return work->budget.seconds ? 1 : TuningCost(work->problem);
  }

  absl::Status Tune(db::Task& task, double cost) {
    HONE_ASSIGN_OR_RETURN(const Work work, Prepare(task));
    if (work.problem.empty()) {
      task.state = db::TaskState::kEmpty;
      return absl::OkStatus();
    }
    const bool is_sweep = job_.kind == db::JobKind::kSweep;
    std::unique_ptr<Tuner>& tuner = tuners_[work.managed];
    if (!tuner) tuner = context_.NewTuner(*work.managed, /*background=*/!is_sweep);

    // A miss needs a winner, not a better one than a user has tuned since.
    const std::optional<Budget> spent = is_sweep ? std::nullopt : BudgetSpent(work);
    const TuneOptions options = {
        .budget = spent && !spent->Covers(work.budget) ? *spent : work.budget,
        .resume = true,
        // If the cache cannot be written, the tuner's next trial says so.
        .progress = [&](const TuneProgress& p) { Report(task, cost * p.fraction).IgnoreError(); },
        .cancelled = [&] { return Interrupted(); }};
    HONE_ASSIGN_OR_RETURN(const TuneResult result,
                          tuner->Tune(work.problem, *context_.store, options));
    task.state = result.already_done ? db::TaskState::kAlreadyTuned : db::TaskState::kTuned;
    task.config = result.config.ToString();
    task.kernel_us = result.kernel_us;
    task.default_us = result.default_us;
    task.trials = result.trials;
    task.noisy = result.noisy;
    if (!task.name.empty())
      HONE_RETURN_IF_ERROR(context_.store->SetName(work.managed->KeyOf(work.problem), task.name));
    if (result.already_done) return absl::OkStatus();
    spdlog::info("job {}: tuned {} on {}: {}{}", job_.id, task.problem, task.device,
                 FormatMicroseconds(task.kernel_us), task.noisy ? ", noisy" : "");
    if (is_sweep) swept_.emplace(work.managed, PeakDType(work.problem));
    return absl::OkStatus();
  }

  bool Interrupted() {
    if (!interrupted_ && absl::Now() - polled_ > kCancelPoll) {
      polled_ = absl::Now();
      const absl::StatusOr<db::Job> now = queue_.Get(job_.id);
      interrupted_ = now.ok() ? now->finished() : absl::IsNotFound(now.status());
    }
    return interrupted_ = interrupted_ || yield_();
  }

  absl::Status Report(const db::Task& task, double cost_of_task_done) {
    const absl::Time now = absl::Now();
    if (now - reported_ < kProgressInterval) return absl::OkStatus();
    reported_ = now;
    const double done = cost_done_ + cost_of_task_done;
    db::JobProgress progress = {.current = task.problem};
    if (cost_ahead_ > 0) progress.fraction = (cost_before_ + done) / (cost_before_ + cost_ahead_);
    if (done > 0 && now - started_ > kEstimateAfter) {
      progress.seconds_left =
          absl::ToDoubleSeconds(now - started_) * std::max(0.0, cost_ahead_ - done) / done;
    }
    return queue_.SaveProgress(job_.id, progress);
  }

  absl::Status Finish(const std::vector<db::Task>& tasks) {
    const auto first = std::ranges::find(tasks, db::TaskState::kFailed, &db::Task::state);
    if (first == tasks.end()) return queue_.Finish(job_.id, db::JobState::kDone);
    const std::string error = absl::StrCat(
        std::ranges::count(tasks, db::TaskState::kFailed, &db::Task::state), " of ", tasks.size(),
        " problems failed; the first, ", first->problem, ": ", first->error);
    spdlog::warn("job {}: {}", job_.id, error);
    return queue_.Finish(job_.id, db::JobState::kFailed, error);
  }

  EngineContext& context_;
  db::JobQueue queue_;
  const db::Job& job_;
  const Cancelled& yield_;
  std::map<ManagedDevice*, std::unique_ptr<Tuner>> tuners_;
  std::set<std::pair<ManagedDevice*, DType>> swept_;

  const absl::Time started_ = absl::Now();
  absl::Time polled_ = started_;
  absl::Time reported_;
  bool interrupted_ = false;
  double cost_before_ = 0;  // of the tasks that earlier runs finished
  double cost_ahead_ = 0;   // of the others
  double cost_done_ = 0;
};

}  // namespace

absl::Status RunJob(EngineContext& context, const db::Job& job, const Cancelled& yield) {
  return JobRun(context, job, yield).Run();
}

absl::StatusOr<Budget> BudgetFor(Budget budget, const Problem& problem, const DeviceInfo& device) {
  budget = budget.For(problem, device);
  if (budget.families.empty()) {
    for (const Family* family : FamiliesFor(problem, device))
      budget.families.emplace_back(family->name());
    return budget;
  }
  absl::Status refusal;
  std::erase_if(budget.families, [&](const std::string& family) {
    const absl::Status usable = FamilyFor(family, problem, device).status();
    refusal.Update(usable);
    return !usable.ok();
  });
  if (budget.families.empty()) HONE_RETURN_IF_ERROR(refusal);
  return budget;
}

}  // namespace hone
