// Tuning work that outlives the process that accepted it.

#ifndef HONE_DB_JOB_RECORDS_H_
#define HONE_DB_JOB_RECORDS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"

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

}  // namespace hone::db

#endif  // HONE_DB_JOB_RECORDS_H_
