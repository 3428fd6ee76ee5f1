#include "server/engine/jobs/jobs.h"

#include <algorithm>
#include <limits>

#include "absl/time/clock.h"
#include "base/status.h"
#include "base/utf8.h"
#include "db/job_queue.h"
#include "kernels/core/problem_text.h"
#include "server/engine/cache/entry_view.h"
#include "server/engine/cache/miss_log.h"
#include "server/engine/context.h"
#include "server/engine/jobs/job_run.h"
#include "server/engine/jobs/scheduler.h"
#include "tuner/sweep/shard.h"
#include "tuner/sweep/sweep_file.h"

namespace hone {
namespace {

constexpr absl::Duration kWatchInterval = absl::Milliseconds(50);
constexpr size_t kMaxLabelBytes = 200;

struct PlacedRow {
  SweepRow row;
  ManagedDevice* managed;
};

absl::StatusOr<ManagedDevice*> Place(const EngineContext& context, const SweepRequest& request,
                                     const SweepRow& row) {
  const std::vector<std::string>& families = request.budget.families;
  HONE_ASSIGN_OR_RETURN(ManagedDevice* const managed,
                        context.devices.Find(row.device.empty() ? request.device : row.device,
                                             &row.problem, families.empty() ? "" : families[0]));
  HONE_RETURN_IF_ERROR(context.CheckSize(row.problem, *managed, EngineContext::Use::kMeasure));
  HONE_RETURN_IF_ERROR(BudgetFor(request.budget, row.problem, managed->info()).status());
  return managed;
}

// Every shard refuses a file that any of them would.
absl::StatusOr<std::vector<PlacedRow>> ReadRows(const EngineContext& context,
                                                const SweepRequest& request) {
  HONE_RETURN_IF_ERROR(request.budget.Check());
  HONE_RETURN_IF_ERROR(context.devices.Find(request.device).status());
  HONE_ASSIGN_OR_RETURN(std::vector<SweepRow> rows,
                        ReadSweep(request.text, request.file_name, request.sent_kernels));
  std::map<int64_t, ManagedDevice*> by_line;
  for (const SweepRow& row : rows) {
    const absl::StatusOr<ManagedDevice*> managed = Place(context, request, row);
    if (!managed.ok()) {
      return absl::Status(
          managed.status().code(),
          absl::StrCat(request.file_name, ": line ", row.line, ": ", managed.status().message()));
    }
    by_line[row.line] = *managed;
  }
  HONE_ASSIGN_OR_RETURN(rows, Shard(std::move(rows), request.shard, request.shards));
  std::vector<PlacedRow> placed;
  for (const SweepRow& row : rows) placed.push_back({row, by_line[row.line]});
  return placed;
}

db::Task TaskOf(const PlacedRow& placed) {
  return {.line = placed.row.line,
          .name = placed.row.name,
          .problem = FormatProblem(placed.row.problem),
          .device = placed.managed->info().id,
          .model = placed.managed->model};
}

}  // namespace

absl::StatusOr<int64_t> Jobs::Sweep(const SweepRequest& request) {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  HONE_RETURN_IF_ERROR(context_.Interruption({}));
  HONE_ASSIGN_OR_RETURN(const std::vector<PlacedRow> rows, ReadRows(context_, request));
  db::NewJob job = {.label = ValidUtf8(request.file_name.substr(0, kMaxLabelBytes)),
                    .budget = request.budget.ToString()};
  if (request.shards > 1) absl::StrAppend(&job.label, " ", request.shard, "/", request.shards);
  std::string work = job.budget;
  for (const PlacedRow& row : rows) {
    const db::Task& task = job.tasks.emplace_back(TaskOf(row));
    absl::StrAppend(&work, "\n", task.problem, "\n", task.name, "\n", task.device, task.model);
  }
  job.signature = db::Key{.model = "sweep", .kind = work}.Id();

  db::JobQueue queue(*context_.store);
  HONE_ASSIGN_OR_RETURN(const int64_t id, queue.AddSweep(job, context_.options.limits.queued_jobs));
  scheduler_.Adopt(id);
  return id;
}

absl::StatusOr<std::vector<db::Task>> Jobs::Check(const SweepRequest& request) {
  HONE_ASSIGN_OR_RETURN(const std::vector<PlacedRow> rows, ReadRows(context_, request));
  std::vector<db::Task> tasks;
  for (const PlacedRow& placed : rows) {
    db::Task& task = tasks.emplace_back(TaskOf(placed));
    const ManagedDevice& managed = *placed.managed;
    HONE_ASSIGN_OR_RETURN(const auto entries, context_.EntriesOf(placed.row.problem, managed));
    if (placed.row.problem.empty()) task.state = db::TaskState::kEmpty;
    if (placed.row.problem.empty() || entries.empty()) continue;
    const TunedState state = TunedStateOf(context_, checker_, placed.row.problem, entries[0]);
    if (state.tuned()) task.state = db::TaskState::kAlreadyTuned;
    task.config = state.config;
    task.error = state.why_not;
    if (!state.verdict) continue;
    task.kernel_us = state.verdict->kernel_us;
    task.default_us = state.verdict->default_us;
    task.noisy = state.verdict->noisy;
  }
  return tasks;
}

absl::StatusOr<std::vector<db::Job>> Jobs::List(int limit) {
  misses_.FlushUnlessBusy();
  return db::JobQueue(*context_.store).List(std::max(limit, 1));
}

absl::StatusOr<std::vector<db::Job>> Jobs::Unfinished() {
  HONE_ASSIGN_OR_RETURN(std::vector<db::Job> jobs,
                        db::JobQueue(*context_.store).List(std::numeric_limits<int>::max()));
  std::erase_if(jobs, std::mem_fn(&db::Job::finished));
  return jobs;
}

absl::StatusOr<JobDetails> Jobs::Get(int64_t id) {
  const db::JobQueue queue(*context_.store);
  JobDetails details;
  HONE_ASSIGN_OR_RETURN(details.job, queue.Get(id));
  HONE_ASSIGN_OR_RETURN(details.tasks, queue.Tasks(id));
  return details;
}

absl::StatusOr<JobDetails> Jobs::Watch(int64_t id,
                                       const std::function<void(const JobDetails&)>& update,
                                       const Cancelled& cancelled) {
  // Otherwise a job whose daemon has gone would be watched for ever.
  if (!context_.options.long_lived) scheduler_.Adopt(id);
  const db::JobQueue queue(*context_.store);
  for (std::optional<db::Job> last;; absl::SleepFor(kWatchInterval)) {
    HONE_ASSIGN_OR_RETURN(db::Job job, queue.Get(id));
    if (update && (!last || last->state != job.state || last->updated_at != job.updated_at)) {
      JobDetails news = {job};
      if (!last || last->tasks_done != job.tasks_done) {
        const int64_t told = last ? last->tasks_done : job.tasks_done;
        HONE_ASSIGN_OR_RETURN(news.tasks, queue.Tasks(id, told, job.tasks_done - told));
      }
      update(news);
    }
    if (job.finished()) return Get(id);
    HONE_RETURN_IF_ERROR(context_.Interruption(cancelled));
    HONE_RETURN_IF_ERROR(scheduler_.Trouble(id));
    last = std::move(job);
  }
}

absl::StatusOr<db::Job> Jobs::Cancel(int64_t id) {
  HONE_RETURN_IF_ERROR(context_.CheckWritable());
  db::JobQueue queue(*context_.store);
  HONE_RETURN_IF_ERROR(queue.Finish(id, db::JobState::kCancelled));
  HONE_ASSIGN_OR_RETURN(db::Job job, queue.Get(id));
  if (job.state == db::JobState::kCancelled) return job;
  return FailedPrecondition("job ", id, " has finished already");
}

}  // namespace hone
