// Tuning work that outlives the process that accepted it: the jobs of all who share a cache.

#ifndef HONE_DB_JOB_QUEUE_H_
#define HONE_DB_JOB_QUEUE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "base/descriptor.h"
#include "db/store.h"

namespace hone::db {

// The numbers of these enums are stored.
enum class JobKind { kSweep = 0, kBackground = 1 };
enum class JobState { kQueued = 0, kRunning = 1, kDone = 2, kFailed = 3, kCancelled = 4 };
enum class TaskState { kPending = 0, kTuned = 1, kAlreadyTuned = 2, kEmpty = 3, kFailed = 4 };

// One problem of a job.
struct Task {
  int64_t line = 0;  // in the sweep file
  std::string name;
  std::string problem;
  std::string device;  // its id where the job was submitted
  std::string model;

  TaskState state = TaskState::kPending;
  std::string config;
  double kernel_us = 0;
  double default_us = 0;
  int64_t trials = 0;  // by the run that finished it
  std::string error;
  bool noisy = false;
};

struct JobProgress {
  double fraction = 0;       // of the estimated work
  double seconds_left = -1;  // negative until it can be estimated
  std::string current;       // the problem being tuned
};

struct Job {
  bool finished() const { return state > JobState::kRunning; }

  int64_t id = 0;
  JobKind kind = JobKind::kSweep;
  JobState state = JobState::kQueued;  // kQueued again if its process died
  std::string label;                   // the sweep file's name, or the problem
  std::string device;                  // of its first task
  std::string model;
  std::string budget;
  int64_t requests = 1;  // how often it was asked for
  absl::Time created_at;
  absl::Time updated_at;

  int64_t tasks = 0;
  int64_t tasks_done = 0;  // failures included
  JobProgress progress;
  std::string error;
};

struct NewJob {
  std::string signature;  // equal for equal work
  std::string label;
  std::string budget;
  std::vector<Task> tasks;  // with none, the job is done at once
  int64_t requests = 1;
  absl::Time asked_at;  // of the last request
};

// The sole right to run a job. It is a lock on one byte of a file beside the cache, so it ends with
// this object or with its process, and the job is then free to be claimed again.
struct ClaimedJob {
  Job job;
  Descriptor lock;
};

// As safe and as durable as its store. An unknown id is NOT_FOUND. The last 1000 finished jobs are
// kept.
class JobQueue {
 public:
  explicit JobQueue(Store& store) : database_(store.database()) {}

  // Returns the new job's id, or that of an unfinished one with the same signature.
  // RESOURCE_EXHAUSTED if `limit` sweeps are unfinished.
  absl::StatusOr<int64_t> AddSweep(const NewJob& job, int64_t limit);

  // Adds each job, or adds its requests to an unfinished one with the same signature. Leaves out
  // work that was done since it was asked for, or that failed or was cancelled in the last hour.
  // Beyond `limit`, the least requested jobs go.
  absl::Status AddBackground(absl::Span<const NewJob> jobs, int64_t limit);

  // The first unfinished job that `accept` takes and that nobody has claimed: sweeps in order of
  // arrival, then the most requested.
  absl::StatusOr<std::optional<ClaimedJob>> ClaimNext(absl::FunctionRef<bool(const Job&)> accept);

  absl::StatusOr<Job> Get(int64_t id) const;

  // In the file's order, which is the order that they end in. A negative `count` is all.
  absl::StatusOr<std::vector<Task>> Tasks(int64_t id, int64_t first = 0, int64_t count = -1) const;

  // Unfinished jobs in the order of ClaimNext, then finished ones, latest first.
  absl::StatusOr<std::vector<Job>> List(int limit) const;

  absl::Status SaveProgress(int64_t id, const JobProgress& progress);
  absl::Status SaveTask(int64_t id, int64_t position, const Task& task);

  // Does nothing to a job that has finished already. Anyone may cancel a job this way; its owner
  // finds out through Get.
  absl::Status Finish(int64_t id, JobState state, absl::string_view error = "");

 private:
  void MarkRunning(absl::Span<Job> jobs) const;

  Database& database_;
};

}  // namespace hone::db

#endif  // HONE_DB_JOB_QUEUE_H_
