// Sweeps and background tuning, which run while the engine serves.

#ifndef HONE_SERVER_ENGINE_JOBS_JOBS_H_
#define HONE_SERVER_ENGINE_JOBS_JOBS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "db/job_queue.h"
#include "tuner/budget.h"
#include "tuner/lease.h"

namespace hone {

struct EngineContext;
class MissLog;
class Scheduler;
class ConfigChecker;

struct SweepRequest {
  std::string text;       // the sweep file
  std::string file_name;  // labels the job and its errors
  std::string device;     // for rows that name none; "auto" is a GPU if there is one
  Budget budget;
  int64_t shard = 0;  // from 0
  int64_t shards = 1;
  std::map<std::string, std::string> sent_kernels;  // as ReadSweep takes them
};

struct JobDetails {
  db::Job job;
  std::vector<db::Task> tasks;  // in the file's order
};

// Jobs live in the cache, so every engine that shares it sees them, and one of them runs each.
// Safe from any thread. An unknown id is NOT_FOUND.
class Jobs {
 public:
  Jobs(EngineContext& context, Scheduler& scheduler, MissLog& misses, ConfigChecker& checker)
      : context_(context), scheduler_(scheduler), misses_(misses), checker_(checker) {}

  // Checks the whole file, then queues it and returns the job's id. The same request as an
  // unfinished job's gives that job. A job with a failed row finishes the others, and ends failed.
  absl::StatusOr<int64_t> Sweep(const SweepRequest& request);

  // Tunes nothing. A row is kPending unless it is empty, or has a pin or a current winner that has
  // not failed here.
  absl::StatusOr<std::vector<db::Task>> Check(const SweepRequest& request);

  // Unfinished jobs in the order that they will run, then finished ones, latest first.
  absl::StatusOr<std::vector<db::Job>> List(int limit = 200);

  // Never waits for the disk, so a background job may be a second late in showing.
  absl::StatusOr<std::vector<db::Job>> Unfinished();

  absl::StatusOr<JobDetails> Get(int64_t id);

  // Calls `update` at once and after each change, with the tasks that have ended since the last.
  // Returns the finished job. Cancelling the watch leaves the job running.
  absl::StatusOr<JobDetails> Watch(int64_t id, const std::function<void(const JobDetails&)>& update,
                                   const Cancelled& cancelled);

  // Its trials are kept. FAILED_PRECONDITION if it is done or failed.
  absl::StatusOr<db::Job> Cancel(int64_t id);

 private:
  EngineContext& context_;
  Scheduler& scheduler_;
  MissLog& misses_;
  ConfigChecker& checker_;
};

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_JOBS_JOBS_H_
