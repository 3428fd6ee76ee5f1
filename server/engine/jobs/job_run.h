// One stretch of work on a job.

#ifndef HONE_SERVER_ENGINE_JOBS_JOB_RUN_H_
#define HONE_SERVER_ENGINE_JOBS_JOB_RUN_H_

#include "absl/status/statusor.h"
#include "db/job_queue.h"
#include "server/engine/context.h"

namespace hone {

// Tunes the pending tasks of a claimed job and finishes it, unless it is cancelled or `yield`
// holds first. An error means that the cache failed, and the job is still queued.
absl::Status RunJob(EngineContext& context, const db::Job& job, const Cancelled& yield);

// A sweep's budget for one row: of its families, or else of all, those that can run the problem.
// INVALID_ARGUMENT if none can.
absl::StatusOr<Budget> BudgetFor(Budget budget, const Problem& problem, const DeviceInfo& device);

}  // namespace hone

#endif  // HONE_SERVER_ENGINE_JOBS_JOB_RUN_H_
