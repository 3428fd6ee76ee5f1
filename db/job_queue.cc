#include "db/job_queue.h"

#include <fcntl.h>

#include <cstring>

#include "absl/time/clock.h"
#include "base/status.h"
#include "db/database.h"

namespace hone::db {
namespace {

constexpr int64_t kFinishedJobsKept = 1000;
constexpr absl::Duration kRetryAfter = absl::Hours(1);
// A request may be counted as a miss for a moment after another thread or process has tuned it.
constexpr absl::Duration kNewsDelay = absl::Milliseconds(100);

constexpr char kUnfinished[] = "WHERE state = 0 ORDER BY kind, -kind * requests, id LIMIT ?";

absl::StatusOr<std::vector<Job>> ReadJobs(Connection& c, absl::string_view where, int64_t value) {
  return c.All(absl::StrCat("SELECT id, kind, state, label, device, model, budget, requests, "
                            "created_at, updated_at, tasks, tasks_done, fraction, seconds_left, "
                            "current, error FROM jobs ",
                            where),
               {value}, [](Row& r) {
                 return Job{.id = r.Int(),
                            .kind = static_cast<JobKind>(r.Int()),
                            .state = static_cast<JobState>(r.Int()),
                            .label = r.Text(),
                            .device = r.Text(),
                            .model = r.Text(),
                            .budget = r.Text(),
                            .requests = r.Int(),
                            .created_at = r.Time(),
                            .updated_at = r.Time(),
                            .tasks = r.Int(),
                            .tasks_done = r.Int(),
                            .progress = {r.Real(), r.Real(), r.Text()},
                            .error = r.Text()};
               });
}

absl::StatusOr<std::optional<int64_t>> Join(Connection& c, const NewJob& job) {
  return c.Int(
      "UPDATE jobs INDEXED BY jobs_by_signature SET requests = requests + ? "
      "WHERE signature = ? AND state = 0 RETURNING id",
      {job.requests, job.signature});
}

absl::StatusOr<int64_t> Insert(Connection& c, JobKind kind, const NewJob& job) {
  const Task first = job.tasks.empty() ? Task() : job.tasks[0];
  const JobState state = job.tasks.empty() ? JobState::kDone : JobState::kQueued;
  HONE_ASSIGN_OR_RETURN(
      const std::optional<int64_t> id,
      c.Int("INSERT INTO jobs (kind, signature, label, device, model, budget, requests, tasks, "
            "created_at, updated_at, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?9, ?9, ?10) RETURNING "
            "id",
            {static_cast<int64_t>(kind), job.signature, job.label, first.device, first.model,
             job.budget, job.requests, std::ssize(job.tasks), absl::Now(),
             static_cast<int64_t>(state)}));
  int64_t position = 0;
  for (const Task& task : job.tasks) {
    HONE_RETURN_IF_ERROR(
        c.Run("INSERT INTO tasks (job, position, line, name, problem, device, model) "
              "VALUES (?, ?, ?, ?, ?, ?, ?)",
              {*id, position++, task.line, task.name, task.problem, task.device, task.model}));
  }
  return *id;
}

// Locks of this type belong to an open file, so they exclude other threads as well as processes.
struct flock ByteOf(int64_t id) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = id, .l_len = 1};
}

}  // namespace

void JobQueue::MarkRunning(absl::Span<Job> jobs) const {
  const Descriptor file(open(database_.lock_file().c_str(), O_RDONLY | O_CLOEXEC));
  for (Job& job : jobs) {
    struct flock lock = ByteOf(job.id);
    if (!job.finished() && file.valid() && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 &&
        lock.l_type != F_UNLCK) {
      job.state = JobState::kRunning;
    } else {
      job.progress = {.fraction = job.progress.fraction};
    }
  }
}

absl::StatusOr<int64_t> JobQueue::AddSweep(const NewJob& job, int64_t limit) {
  return database_.Write([&](Connection& c) -> absl::StatusOr<int64_t> {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> same, Join(c, job));
    if (same) return *same;
    HONE_ASSIGN_OR_RETURN(const auto queued,
                          c.Int("SELECT count(*) FROM jobs WHERE state = 0 AND kind = 0"));
    if (queued >= limit) {
      return ResourceExhausted(
          "the limit of ", limit,
          " queued jobs (--max-queued-jobs) is reached; wait for one, or cancel one");
    }
    return Insert(c, JobKind::kSweep, job);
  });
}

absl::Status JobQueue::AddBackground(absl::Span<const NewJob> jobs, int64_t limit) {
  return database_.Write([&](Connection& c) -> absl::Status {
    for (const NewJob& job : jobs) {
      HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> same, Join(c, job));
      if (same) continue;
      HONE_ASSIGN_OR_RETURN(
          const std::optional<int64_t> recent,
          c.Int("SELECT id FROM jobs WHERE signature = ? AND updated_at > iif(state = ?, ?, ?)",
                {job.signature, static_cast<int64_t>(JobState::kDone), job.asked_at - kNewsDelay,
                 job.asked_at - kRetryAfter}));
      if (!recent) HONE_RETURN_IF_ERROR(Insert(c, JobKind::kBackground, job).status());
    }
    return c.Run(
        "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE state = 0 AND kind = 1 "
        "ORDER BY requests DESC, id LIMIT -1 OFFSET ?)",
        {limit});
  });
}

absl::StatusOr<std::optional<ClaimedJob>> JobQueue::ClaimNext(
    absl::FunctionRef<bool(const Job&)> accept) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Job> waiting,
                        database_.Read([](Connection& c) { return ReadJobs(c, kUnfinished, -1); }));
  for (const Job& job : waiting) {
    if (!accept(job)) continue;
    Descriptor file(open(database_.lock_file().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    if (!file.valid()) {
      return Unavailable("cannot open ", database_.lock_file(), ": ", std::strerror(errno));
    }
    struct flock lock = ByteOf(job.id);
    if (fcntl(file.get(), F_OFD_SETLK, &lock) != 0) continue;
    // Its last owner may have finished it since the list was read.
    absl::StatusOr<Job> now = Get(job.id);
    if (now.ok() && !now->finished()) return ClaimedJob{*std::move(now), std::move(file)};
  }
  return std::nullopt;
}

absl::StatusOr<Job> JobQueue::Get(int64_t id) const {
  HONE_ASSIGN_OR_RETURN(std::vector<Job> jobs, database_.Read([&](Connection& c) {
    return ReadJobs(c, "WHERE id = ?", id);
  }));
  if (jobs.empty()) {
    return NotFound("there is no job ", id,
                    database_.replacements() > 0 ? "; the cache was deleted or replaced" : "");
  }
  MarkRunning(absl::MakeSpan(jobs));
  return jobs[0];
}

absl::StatusOr<std::vector<Task>> JobQueue::Tasks(int64_t id, int64_t first, int64_t count) const {
  return database_.Read([&](Connection& c) {
    return c.All(
        "SELECT line, name, problem, device, model, state, config, kernel_us, default_us, trials, "
        "error, noisy FROM tasks WHERE job = ? AND position >= ? ORDER BY position LIMIT ?",
        {id, first, count}, [](Row& r) {
          return Task{.line = r.Int(),
                      .name = r.Text(),
                      .problem = r.Text(),
                      .device = r.Text(),
                      .model = r.Text(),
                      .state = static_cast<TaskState>(r.Int()),
                      .config = r.Text(),
                      .kernel_us = r.Real(),
                      .default_us = r.Real(),
                      .trials = r.Int(),
                      .error = r.Text(),
                      .noisy = r.Int() != 0};
        });
  });
}

absl::StatusOr<std::vector<Job>> JobQueue::List(int limit) const {
  std::vector<Job> jobs;
  HONE_RETURN_IF_ERROR(database_.Read([&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(jobs, ReadJobs(c, kUnfinished, limit));
    HONE_ASSIGN_OR_RETURN(
        const std::vector<Job> finished,
        ReadJobs(c, "WHERE state > 0 ORDER BY updated_at DESC LIMIT ?", limit - std::ssize(jobs)));
    jobs.insert(jobs.end(), finished.begin(), finished.end());
    return absl::OkStatus();
  }));
  MarkRunning(absl::MakeSpan(jobs));
  return jobs;
}

absl::Status JobQueue::SaveProgress(int64_t id, const JobProgress& progress) {
  return database_.Write([&](Connection& c) {
    return c.Run(
        "UPDATE jobs SET fraction = ?, seconds_left = ?, current = ?, updated_at = ? "
        "WHERE id = ? AND state = 0",
        {progress.fraction, progress.seconds_left, progress.current, absl::Now(), id});
  });
}

absl::Status JobQueue::SaveTask(int64_t id, int64_t position, const Task& task) {
  return database_.Write([&](Connection& c) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(
        const int64_t saved,
        c.Change("UPDATE tasks SET state = ?, config = ?, kernel_us = ?, default_us = ?, "
                 "trials = ?, error = ?, noisy = ? WHERE job = ? AND position = ? AND state = 0",
                 {static_cast<int64_t>(task.state), task.config, task.kernel_us, task.default_us,
                  task.trials, task.error, int64_t{task.noisy}, id, position}));
    return c.Run("UPDATE jobs SET tasks_done = tasks_done + ?, updated_at = ? WHERE id = ?",
                 {saved, absl::Now(), id});
  });
}

absl::Status JobQueue::Finish(int64_t id, JobState state, absl::string_view error) {
  return database_.Write([&](Connection& c) -> absl::Status {
    HONE_RETURN_IF_ERROR(
        c.Run("UPDATE jobs SET state = ?, error = ?, updated_at = ?, "
              "fraction = iif(tasks_done = tasks, 1, fraction) WHERE id = ? AND state = 0",
              {static_cast<int64_t>(state), error, absl::Now(), id}));
    return c.Run(
        "DELETE FROM jobs WHERE id IN "
        "(SELECT id FROM jobs WHERE state > 0 ORDER BY updated_at DESC LIMIT -1 OFFSET ?)",
        {kFinishedJobsKept});
  });
}

}  // namespace hone::db
